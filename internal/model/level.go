package model

// Level numbers the sets of records and rules that a node knows. A cluster works at the highest level that all its
// members have shown, and never goes back. Nothing of a level is written to a log before the cluster has reached it.
//
// A node or a record that names no level is of level 1, so 0 and 1 mean the same.
type Level int

const (
	// Level2 adds packs, operations that proceed in steps, and corrections of a partition's clock.
	Level2 Level = 2
	// LatestLevel is the highest that this build knows.
	LatestLevel = Level2
)

// Number is the level as it is shown to people, for whom 0 is 1.
func (l Level) Number() int { return max(int(l), 1) }

// Format is the first format of a data directory or a backup that may hold records of the level.
func (l Level) Format() int { return l.Number() }
