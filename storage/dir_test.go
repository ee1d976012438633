package storage_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestDirIsPrivateAndLocked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	d, err := storage.OpenDir(storage.OS(), path)
	must(t, err)
	if _, err := storage.OpenDir(storage.OS(), path); !errors.Is(err, storage.ErrLocked) || !strings.Contains(err.Error(), path) {
		t.Errorf("a second opening gave %v", err)
	}
	if _, err := d.ReadFile("key"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
	if free, err := d.FreeBytes(); err != nil || free <= 0 {
		t.Errorf("%d bytes are free (error %v)", free, err)
	}
	must(t, errors.Join(d.WriteFile("key", []byte("secret")), d.WritePlainFile("admin.token", []byte("plain")), d.Close()))

	for name, want := range map[string]fs.FileMode{".": 0o700, "key": 0o600, "admin.token": 0o600} {
		info, err := os.Stat(filepath.Join(path, name))
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
	d, err = storage.OpenDir(storage.OS(), path)
	must(t, err)
	defer d.Close()
	key, _ := d.ReadFile("key")
	token, _ := os.ReadFile(filepath.Join(path, "admin.token"))
	if string(key) != "secret" || string(token) != "plain" {
		t.Errorf("the files hold %q and %q", key, token)
	}
}

func TestStrangersDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	for name, accepted := range map[string]bool{
		"lost+found": true, ".keep": true, "ramify.log": true, "join.token": true, "thesis.txt": false, "groups": false,
	} {
		path := t.TempDir()
		must(t, os.WriteFile(filepath.Join(path, name), nil, 0o600))
		d, err := storage.OpenDir(storage.OS(), path)
		if accepted {
			must(t, err)
			must(t, d.Close())
		} else if left, _ := os.ReadDir(path); err == nil || !strings.Contains(err.Error(), name) || len(left) != 1 {
			t.Errorf("with %s it gave %v and left %v", name, err, left)
		}
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	path := t.TempDir()
	text := []byte("ramify data format 99\nsomething new\n")
	text = fmt.Appendf(text, "crc32c %08x\n", crc32.Checksum(text, crc32.MakeTable(crc32.Castagnoli)))
	must(t, os.WriteFile(filepath.Join(path, "FORMAT"), text, 0o600))
	_, err := storage.OpenDir(storage.OS(), path)
	if _, corrupt := errors.AsType[*storage.CorruptError](err); err == nil || corrupt || !strings.Contains(err.Error(), "format 99") {
		t.Fatalf("got %v", err)
	}
}

func TestDirRefusesBadNamesAndOpenLogs(t *testing.T) {
	f, _ := inMemory(t, 0)
	for _, name := range []string{"", "..", ".hidden", "a/b", "a\nb", "FORMAT", "groups"} {
		if f.dir.WriteFile(name, nil) == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
	if _, err := f.dir.OpenLog(logName, f.options); err == nil || f.dir.RemoveLog(logName) == nil {
		t.Error("an open log was opened again or removed")
	}
}

func TestFileSeenAfterAKillOutlivesAPowerCut(t *testing.T) {
	f, disk := inMemory(t, 0)
	interleave(t, disk, memfs.OpSyncDir, dataPath, disk.Kill)
	if err := f.dir.WriteFile("identity", []byte("one")); !errors.Is(err, memfs.ErrCrashed) {
		t.Fatalf("WriteFile gave %v", err)
	}
	for range 2 {
		must(t, f.open())
		_, err := f.dir.ReadFile("identity")
		must(t, err)
		disk.Crash(nil)
	}
}

// dirSteps changes a file, and founds and removes a log. It returns how many steps succeeded.
func dirSteps(disk *memfs.FS) (done int) {
	var d *storage.Dir
	var l *storage.Log
	for _, step := range []func() error{
		func() (err error) { d, err = storage.OpenDir(disk, "/var/data"); return err },
		func() error { return d.WriteFile("identity", []byte("one")) },
		func() error { return d.WriteFile("identity", []byte("two")) },
		func() (err error) { l, err = d.OpenLog(logName, storage.Options{SegmentBytes: 1}); return err },
		func() error { return errors.Join(l.Append(entries(1, 3, 1, 10), nil), l.Close()) },
		func() error { return d.RemoveLog(logName) },
	} {
		if step() != nil {
			break
		}
		done++
	}
	return done
}

func checkDirAfter(t *testing.T, disk *memfs.FS, done int) {
	t.Helper()
	d, err := storage.OpenDir(disk, "/var/data")
	must(t, err)
	defer d.Close()
	identity, err := d.ReadFile("identity")
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	if byStep := []string{"", "", "one", "two", "two"}; !slices.Contains(byStep[min(done, 3):][:2], string(identity)) {
		t.Fatalf("after %d steps the file holds %q", done, identity)
	}
	names, err := d.Logs()
	must(t, err)
	listed := slices.Equal(names, []string{logName})
	if listed && (done < 3 || done == 6) || !listed && done == 4 {
		t.Fatalf("after %d steps the logs are %v", done, names)
	}
	if !listed && done >= 5 && len(segmentFiles(disk)) > 0 {
		t.Fatalf("a removed log left %v", disk.Files())
	}
	l, err := d.OpenLog(logName, storage.Options{})
	must(t, err)
	if _, last := l.Bounds(); !listed && last != 0 || listed && done == 5 && last != 3 {
		t.Fatalf("after %d steps the log ends at %d", done, last)
	}
}

func TestDirSurvivesAPowerCutOrFailureAtEveryWrite(t *testing.T) {
	t.Parallel()
	for seed := range 12 {
		for n, finished := 1, false; !finished; n++ {
			disk := memfs.New()
			rng := seeded(seed*1000 + n)
			writes := interruptWrite(disk, n, func() error {
				if seed%2 == 0 {
					disk.Crash(rng)
				}
				return errInjected
			})
			done := dirSteps(disk)
			finished = *writes < n
			disk.SetHook(nil)
			if seed == 1 {
				disk.Kill()
			} else {
				disk.Crash(rng)
			}
			checkDirAfter(t, disk, done)
		}
	}
}

func TestARaisedFormatOutlastsAPowerCutAndTheLossOfEitherCopy(t *testing.T) {
	t.Parallel()
	open := func(disk *memfs.FS) *storage.Dir {
		d, err := storage.OpenDir(disk, "/data")
		must(t, err)
		return d
	}
	for n, finished := 1, false; !finished; n++ {
		for _, damaged := range []string{"/data/FORMAT", "/data/.FORMAT.spare"} {
			disk := memfs.New()
			d := open(disk)
			must(t, d.WriteFile("identity", []byte("one")))
			if d.Format() != 1 {
				t.Fatalf("a new directory has format %d", d.Format())
			}
			writes := interruptWrite(disk, n, func() error { return errInjected })
			// A second call must not take the first one's half-done work for done.
			_ = d.RaiseFormat(2)
			raised := d.RaiseFormat(2) == nil
			finished = *writes < n
			disk.SetHook(nil)
			disk.Crash(nil)
			must(t, disk.FlipBit(damaged, 0))
			d = open(disk)
			if _, err := d.ReadFile("identity"); err != nil || raised && d.Format() != 2 || finished && !raised {
				t.Fatalf("with write %d failing, raised is %v and the format %d: %v", n, raised, d.Format(), err)
			}
		}
	}
}

func TestAFormatNeverFallsAndNeverPassesTheLatest(t *testing.T) {
	f, _ := inMemory(t, 0)
	must(t, f.dir.RaiseFormat(2))
	must(t, f.dir.RaiseFormat(1))
	must(t, f.dir.WriteFile("identity", nil))
	if f.dir.RaiseFormat(storage.FormatVersion+1) == nil {
		t.Error("a format that does not exist was taken")
	}
	must(t, f.dir.Close())
	must(t, f.open())
	if f.dir.Format() != 2 {
		t.Errorf("the format is %d", f.dir.Format())
	}
}
