"""The operating system: files, paths, git, progress reports and shell commands."""
