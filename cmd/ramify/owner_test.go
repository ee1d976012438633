package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/internal/ports"
)

func TestWhatRootWritesInADataDirectoryBelongsToItsOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	const owner, group = 61234, 61235
	u, node := withNode(t)
	u.run("put", "jobs", "kept")
	u.run("backup", "all.backup")
	node.kill()
	// systemd gives a unit its directory through a link.
	private, data := filepath.Join(u.home, "private"), filepath.Join(u.home, "data")
	u.check(os.Mkdir(private, 0o700))
	u.check(os.Chown(private, owner, group))
	u.check(os.Symlink(private, data))
	checkOwners := func(after string) {
		u.check(filepath.Walk(private, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if stat := info.Sys().(*syscall.Stat_t); stat.Uid != owner || stat.Gid != group {
				t.Errorf("after %s, %s belongs to %d:%d", after, path, stat.Uid, stat.Gid)
			}
			return nil
		}))
	}

	u.run("restore", "all.backup", "--data", data)
	checkOwners("restore")
	u.check(os.Remove(filepath.Join(data, "ramify.lock")))
	u.run("inspect", data)
	checkOwners("inspect")
	u.serve("serve", "--data", data, "--listen", ports.For(t)).signal(syscall.SIGTERM).exits(0)
	checkOwners("serve")
	u.run("recover", "--data", data, "--yes")
	checkOwners("recover")
}

func TestRootFollowsNoLinkOutOfAnotherUsersDataDirectory(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	u, node := withNode(t)
	u.run("put", "jobs", "kept")
	node.kill()
	data := filepath.Dir(u.adminTokenPath())
	u.check(os.Chown(data, 61234, 61235))
	for _, name := range []string{"groups", "node", "ramify.lock"} {
		inside, outside := filepath.Join(data, name), filepath.Join(u.home, "outside")
		u.check(os.Rename(inside, outside))
		u.check(os.Symlink(outside, inside))
		u.start("recover", "--data", data, "--yes").exits(exitRefused, inside, "escapes")
		u.check(os.Remove(inside))
		u.check(os.Rename(outside, inside))
	}
	u.run("recover", "--data", data, "--yes")
}
