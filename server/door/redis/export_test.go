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

// EndProducer stands for any final error that ends a token's producer and not its client.
func (d *Door) EndProducer(token string) error {
	d.mu.Lock()
	a := d.accounts[token]
	d.mu.Unlock()
	return a.stopping.Load().Close()
}

// PieceCost is what each reply that waits is counted as, at least.
const PieceCost = pieceCost
