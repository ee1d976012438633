package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"time"
)

const (
	probeName    = ".sync-probe"
	probeBytes   = 4 << 10
	probeSamples = 9
)

// SyncTime is the median time that a small write and its sync take in a directory, by the caller's clock.
func SyncTime(fsys FS, dir string, now func() time.Time) (median time.Duration, err error) {
	path := filepath.Join(dir, probeName)
	file, err := fsys.Create(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), removeIfPresent(fsys, path)) }()
	var times []time.Duration
	for sample := range int64(probeSamples) {
		start := now()
		if _, err := file.WriteAt(make([]byte, probeBytes), sample*probeBytes); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		// A very slow disk has shown that after one sample.
		times = append(times, now().Sub(start))
		if times[sample] > 100*time.Millisecond {
			break
		}
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
