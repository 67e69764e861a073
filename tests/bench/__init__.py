"""The benchmark: `python -m tests.bench --locomo FOLDER [PART…]`. Each part's docstring gives its method.

It runs on Linux, keeps stores and peers under `.bench/` between runs, and exits 1 if a target is missed.

LoCoMo (Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang, 2024; CC BY-NC 4.0) has long conversations with questions,
whose evidence its authors labelled. It is not in this repository. The folder has two files for each conversation:

    N-memories.jsonl   a turn on each line: {"content": "Speaker: text", "createdAt": "2023-05-08T13:56:00.000Z"}
    N-questions.jsonl  {"question": "…", "evidence": [2, 17]}, with zero-based lines of the memories file

Large stores repeat these memories, each with a number added. A word is therefore in the same share of the memories
at every size, which is harder on an index than new text would be.
"""
