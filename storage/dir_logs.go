package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

func (d *Dir) logPath(name string) string { return filepath.Join(d.path, groupsName, name) }

// Logs returns the sorted names of the logs, including any whose files are lost.
func (d *Dir) Logs() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		return nil, ErrClosed
	}
	return d.catalog.names(logItem), nil
}

// OpenLog recovers a log, or creates an empty one if there has been none of
// that name. A log can be open only once at a time.
func (d *Dir) OpenLog(name string, o Options) (*Log, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.checkClosedLog(name); err != nil {
		return nil, err
	}
	if o.SegmentBytes < 0 {
		return nil, fmt.Errorf("log %s: a segment cannot have %d bytes", name, o.SegmentBytes)
	}
	if !d.catalog[item{logItem, name}] {
		if err := d.addLog(name); err != nil {
			return nil, markDiskFull(err)
		}
	}
	l, err := openLog(d.fs, d.logPath(name), o)
	if err != nil {
		return nil, markDiskFull(err)
	}
	d.open[name] = l
	l.onClose = func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.open, name)
	}
	return l, nil
}

func (d *Dir) checkClosedLog(name string) error {
	if err := d.checkWrite(name); err != nil {
		return err
	}
	if d.open[name] != nil {
		return fmt.Errorf("log %s is open: close it first", d.logPath(name))
	}
	return nil
}

// addLog lists a log once its files are durable. Files that are already whole
// are kept: nothing is deleted merely because the catalog does not know it.
func (d *Dir) addLog(name string) error {
	removed := item{removedItem, name}
	if d.catalog[removed] {
		if err := d.deleteLogFiles(name); err != nil {
			return err
		}
	}
	dir := d.logPath(name)
	_, err := d.fs.Size(filepath.Join(dir, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		err = createLog(d.fs, dir)
	} else if err == nil {
		err = d.fs.SyncDir(dir)
	}
	if err != nil {
		return err
	}
	return d.amendCatalog(catalog{removed: false, {logItem, name}: true})
}

// RemoveLog deletes a closed log, damaged or not. A crash leaves it whole or
// gone. Removing a log that does not exist does nothing.
func (d *Dir) RemoveLog(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.checkClosedLog(name); err != nil {
		return err
	}
	listed, removed := item{logItem, name}, item{removedItem, name}
	if d.catalog[listed] {
		if err := d.amendCatalog(catalog{listed: false, removed: true}); err != nil {
			return markDiskFull(err)
		}
	}
	if !d.catalog[removed] {
		return nil
	}
	if err := d.deleteLogFiles(name); err != nil {
		return markDiskFull(err)
	}
	return markDiskFull(d.amendCatalog(catalog{removed: false}))
}

func (d *Dir) deleteLogFiles(name string) error {
	dir := d.logPath(name)
	files, err := d.fs.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		if err := d.fs.Remove(filepath.Join(dir, file)); err != nil {
			return err
		}
	}
	if err := removeIfPresent(d.fs, dir); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(dir))
}
