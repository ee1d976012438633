package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"time"
)

const (
	probeName   = ".sync-probe"
	probeBytes  = 4 << 10
	probeRounds = 9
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
	for round := range int64(probeRounds) {
		start := now()
		if _, err := file.WriteAt(make([]byte, probeBytes), round*probeBytes); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		// A very slow disk has shown that after one round.
		times = append(times, now().Sub(start))
		if times[round] > 100*time.Millisecond {
			break
		}
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
