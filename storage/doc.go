// Package storage keeps the segmented, checksummed log of one Raft group, with
// its checkpoint, over a file-system interface. The Raft log is also the
// message log: an entry stays readable by index long after a checkpoint, until
// compaction is told that it holds nothing live.
//
// Start reading at [Dir] and [Log]. It is a part of the Ramify broker and no API for other programs.
//
// The package starts no goroutine and reads no clock, so a seeded simulation
// can run it. docs/storage-format.md describes the files and their recovery.
package storage
