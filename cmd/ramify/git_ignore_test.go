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
