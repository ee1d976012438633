package client

// These types take no room as the first field of a struct, and let a later version add fields without breaking a program.
type (
	// keyed rules out literals that do not name their fields.
	keyed struct{}
	// extensible also rules out ==, so that a slice or a function can be added.
	extensible [0]func()
)
