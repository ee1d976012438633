//go:build !linux

package storage

func (f osFile) allocate(size int64) error { return f.fill(size) }
