// Checks the checkpoints and proofs on standard input with golang.org/x/mod, and prints a verdict for each.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A claim is about a record at an index or, when Earlier is set, about an earlier checkpoint.
type claim struct {
	Key, Checkpoint, Earlier string
	Record                   []byte
	Index                    int64
	Proof                    []tlog.Hash
}

func open(key, signed string) (tree tlog.Tree, err error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return
	}
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) != 4 || lines[0] != verifier.Name() {
		return tree, fmt.Errorf("not a checkpoint of %s", verifier.Name())
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		tree.Hash, err = tlog.ParseHash(lines[2])
	}
	return
}

func check(c claim) error {
	tree, err := open(c.Key, c.Checkpoint)
	if err != nil {
		return err
	}
	if c.Earlier == "" {
		return tlog.CheckRecord(c.Proof, tree.N, tree.Hash, c.Index, tlog.RecordHash(c.Record))
	}
	earlier, err := open(c.Key, c.Earlier)
	if err != nil {
		return err
	}
	return tlog.CheckTree(c.Proof, tree.N, tree.Hash, earlier.N, earlier.Hash)
}

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var c claim
		if err := input.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			panic(err)
		}
		fmt.Println(check(c) == nil)
	}
}
