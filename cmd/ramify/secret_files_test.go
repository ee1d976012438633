package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/ports"
)

func TestGitStagesNoTokenOfInitAndNoDataDirectory(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	u := newUser(t)
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = u.home, u.env
		output, err := cmd.Output()
		u.check(err)
		return string(output)
	}
	git("init")
	u.writeFile(".gitignore", "*.backup")
	u.run("init", "--peers", "127.0.0.1:1,127.0.0.1:2", "--out", "tokens")
	u.run("init", "--peers", "127.0.0.1:1,127.0.0.1:2", "--out", ".")
	u.serve("serve", "--data", "one", "--listen", ports.For(t))
	u.run("backup", "all.backup", "--token", "@one/admin.token")
	u.run("restore", "all.backup", "--data", "two")
	git("add", "-A")
	u.same(strings.Join(strings.Fields(git("ls-files")), " "), ".gitignore ca.crt tokens/.gitignore tokens/ca.crt")
	own, err := os.ReadFile(filepath.Join(u.home, ".gitignore"))
	u.check(err)
	u.same(string(own), "*.backup\n*.token\n")
}

// Git does not read a .gitignore that is a link, and another user may have left it.
func TestInitWritesThroughNoLinkNamedGitignore(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("other", "kept\n")
	u.check(os.Symlink("other", filepath.Join(u.home, ".gitignore")))
	u.start("init", "--peers", "127.0.0.1:1,127.0.0.1:2", "--out", ".").exits(exitRefused, ".gitignore is a link")
	other, err := os.ReadFile(filepath.Join(u.home, "other"))
	u.check(err)
	u.same(string(other), "kept\n")
}
