package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ramify-mq/ramify/internal/ports"
)

func TestABackupRestoresWithItsTokensAndOnlyWhenItIsWhole(t *testing.T) {
	u, node := withNode(t)
	token, file, data := u.run("invite", "client"), filepath.Join(u.home, "all.backup"), filepath.Join(u.home, "restored")
	u.feed(numberLines(0, 5), "put", "jobs").exits(0)
	u.run("get", "jobs", "-n", "2")
	u.run("backup", file)
	u.start("backup", file).exits(exitUsage, "--yes")
	whole, err := os.ReadFile(file)
	u.check(err)
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
		t.Errorf("the backup has the mode %v", info.Mode())
	}

	u.start("restore", u.writeFile("cut", string(whole[:len(whole)-1])), "--data", data).exits(exitRefused, "cut short")
	if _, err := os.Stat(data); err == nil {
		t.Error("a refused backup made the directory")
	}
	u.same(u.run("inspect", file, "--json"), `{"whole":true}`+"\n")
	u.start("inspect", filepath.Join(u.home, "cut")).exits(exitRefused, "cut short")
	u.contains(u.start("restore", file, "--data", data).exits(0, "revoked since the backup").stdout.String(), "1 queue with 3 messages", "--listen "+node.addr())
	u.start("restore", file, "--data", data).exits(exitRefused, "has the data of a node")
	restored := u.serve("serve", "--data", data, "--listen", ports.For(t))
	u.same(u.run("get", "jobs", "--idle", "200ms", "--token", token, "--server", restored.addr()), numberLines(2, 5))
}
