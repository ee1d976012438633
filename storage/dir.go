package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	formatName = "FORMAT"
	lockName   = "ramify.lock"
	groupsName = "groups"
)

// Dir is a locked data directory. It is safe for concurrent use.
type Dir struct {
	fs   FS
	path string
	// format is the one that is durable. It changes only under mu.
	format atomic.Int64

	mu      sync.Mutex // held during I/O
	lock    io.Closer  // nil once closed
	catalog catalog
	// failure is set when it is unknown which catalog is on the disk.
	failure error
	open    map[string]*Log
}

// OpenDir creates the directory if needed, locks it, and writes or checks its
// format version. It refuses a directory that holds somebody else's files.
func OpenDir(fsys FS, path string) (*Dir, error) {
	d := &Dir{fs: fsys, path: filepath.Clean(path), open: map[string]*Log{}}
	if err := makeDir(fsys, d.path); err != nil {
		return nil, fmt.Errorf("create data directory %s: %w", path, markDiskFull(err))
	}
	// Looking before locking leaves no lock file in a stranger's directory.
	if err := d.checkOurs(); err != nil {
		return nil, err
	}
	var err error
	d.lock, err = fsys.Lock(d.join(lockName))
	if errors.Is(err, ErrLocked) {
		return nil, fmt.Errorf("data directory %s is %w: stop that process, or choose another directory", path, err)
	} else if err != nil {
		return nil, markDiskFull(err)
	}
	if err := d.load(); err != nil {
		d.lock.Close()
		return nil, markDiskFull(err)
	}
	return d, nil
}

func (d *Dir) join(name string) string { return filepath.Join(d.path, name) }

func (d *Dir) checkOurs() error {
	names, err := d.fs.List(d.path)
	if err != nil || slices.Contains(names, formatName) || slices.Contains(names, sparePath(formatName)) {
		return err
	}
	if slices.Contains(names, groupsName) && slices.Contains(names, lockName) {
		return damageIfLost(d.join(formatName), fs.ErrNotExist)
	}
	for _, name := range names {
		harmless := name == lockName || name == "lost+found" || strings.HasPrefix(name, ".") ||
			strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".token")
		if !harmless {
			return fmt.Errorf("%s is not a Ramify data directory and is not empty (it holds %s): choose an empty or new one",
				d.path, name)
		}
	}
	return nil
}

// load reads the catalog, or writes that of a new directory, and finishes the removals of logs that a crash interrupted.
func (d *Dir) load() error {
	data, err := readWithSpare(d.fs, d.join(formatName), func(path string, data []byte) error {
		_, _, err := decodeCatalog(path, data)
		return err
	})
	_, spareErr := d.fs.Size(sparePath(d.join(formatName)))
	switch {
	case errors.Is(err, fs.ErrNotExist) && spareErr == nil:
		err = damageIfLost(d.join(formatName), err)
	case errors.Is(err, fs.ErrNotExist):
		err = d.storeFormat(firstFormat, catalog{})
	case err == nil:
		var format int
		d.catalog, format, err = decodeCatalog(d.join(formatName), data)
		d.format.Store(int64(format))
	}
	if err != nil {
		return err
	}
	// A killed process may have left files renamed but not durable.
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	if err := makeDir(d.fs, d.join(groupsName)); err != nil {
		return err
	}
	for _, name := range d.catalog.names(removedItem) {
		if err := d.deleteLogFiles(name); err != nil {
			return err
		}
	}
	return nil
}

// Format is the version that the directory names. It does not wait for the disk.
func (d *Dir) Format() int { return int(d.format.Load()) }

// RaiseFormat durably makes the directory name at least that format, so that a build which lacks it refuses the directory.
// It must return before the first write of anything that earlier formats lack.
func (d *Dir) RaiseFormat(format int) error {
	if format <= d.Format() {
		return nil
	}
	if format > FormatVersion {
		return fmt.Errorf("data directory %s cannot take format %d: this build writes formats up to %d", d.path, format, FormatVersion)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.checkWrite(formatName); err != nil || format <= d.Format() {
		return err
	}
	return markDiskFull(d.storeFormat(format, d.catalog))
}

// amendCatalog stores the catalog with some items listed (true) or struck off (false).
func (d *Dir) amendCatalog(changes catalog) error {
	next := maps.Clone(d.catalog)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(_ item, listed bool) bool { return !listed })
	return d.storeFormat(d.Format(), next)
}

// storeFormat replaces FORMAT and then its spare. A format is durable only once both name it, since either can mend the other.
func (d *Dir) storeFormat(format int, c catalog) error {
	path, text := d.join(formatName), c.encode(format)
	if err := writeSyncedFile(d.fs, draftPath(path), text); err != nil {
		return err
	}
	if err := promoteDraft(d.fs, path); err != nil {
		d.failure = fmt.Errorf("data directory %s takes no more writes: %w", d.path, markDiskFull(err))
		return d.failure
	}
	d.catalog = c
	if err := replaceFile(d.fs, sparePath(path), text); err != nil {
		return err
	}
	d.format.Store(int64(format))
	return nil
}

// checkWrite says whether name may be written now. The caller holds mu.
func (d *Dir) checkWrite(name string) error {
	if d.lock == nil {
		return ErrClosed
	}
	return cmp.Or(d.failure, checkName(name))
}

// ReadFile returns what WriteFile stored. The error matches fs.ErrNotExist if
// the file was never written, and is a CorruptError if it was and is gone.
func (d *Dir) ReadFile(name string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		return nil, ErrClosed
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	data, err := readWithSpare(d.fs, d.join(name), checkFrame)
	if err == nil {
		return data[frameHeaderBytes:], nil
	}
	if d.catalog[item{fileItem, name}] {
		err = damageIfLost(d.join(name), err)
	}
	return nil, err
}

// WriteFile atomically and durably replaces a small checksummed file that only
// its owner can read.
func (d *Dir) WriteFile(name string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.replace(name, frameHeader(data), data); err != nil {
		return err
	}
	if err := replaceFile(d.fs, sparePath(d.join(name)), frameHeader(data), data); err != nil {
		return markDiskFull(err)
	}
	if listed := (item{fileItem, name}); !d.catalog[listed] {
		return markDiskFull(d.amendCatalog(catalog{listed: true}))
	}
	return nil
}

// WritePlainFile is WriteFile without the checksum, for other programs to read.
func (d *Dir) WritePlainFile(name string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.replace(name, data)
}

func (d *Dir) replace(name string, parts ...[]byte) error {
	if err := d.checkWrite(name); err != nil {
		return err
	}
	// macOS ignores case in names.
	if strings.EqualFold(name, formatName) || strings.EqualFold(name, lockName) || strings.EqualFold(name, groupsName) {
		return fmt.Errorf("the name %q is reserved in the data directory", name)
	}
	return markDiskFull(replaceFile(d.fs, d.join(name), parts...))
}

// FreeBytes returns the space that is left on the directory's file system.
func (d *Dir) FreeBytes() (int64, error) { return d.fs.FreeBytes(d.path) }

// Close closes the logs that are still open and releases the lock.
func (d *Dir) Close() error {
	d.mu.Lock()
	lock, open := d.lock, maps.Clone(d.open)
	d.lock = nil
	d.mu.Unlock()
	if lock == nil {
		return nil
	}
	var err error
	for _, name := range slices.Sorted(maps.Keys(open)) {
		err = errors.Join(err, open[name].Close())
	}
	return errors.Join(err, lock.Close())
}
