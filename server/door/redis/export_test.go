package redis

import "strings"

// Commands names every command and subcommand, as they are typed.
func Commands() (names []string) {
	for name, c := range commands {
		if !c.family {
			names = append(names, strings.ToUpper(strings.ReplaceAll(name, "|", " ")))
		}
	}
	return names
}

// PieceCost is what each reply that waits is counted as, at least.
const PieceCost = pieceCost
