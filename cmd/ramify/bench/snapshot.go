package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// SnapshotFigures says what crossed the links between servers while the subscribers took their snapshots.
type SnapshotFigures struct {
	// MostCopies is the highest of the links' figures.
	MostCopies float64      `json:"most_copies_per_entry"`
	Links      []LinkCopies `json:"links"`
}

// LinkCopies is how often the average entry went down one link. Replication does not count.
type LinkCopies struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	Copies float64 `json:"copies_per_entry"`
}

// measureSnapshot stores the entries before any subscriber comes, so that no proxy has seen them.
func (j job) measureSnapshot(ctx context.Context, s *target, queue string, report *Report) error {
	ctx, cancel := context.WithTimeout(ctx, bulkPatience)
	defer cancel()
	c, producer, err := s.openProducer(ctx, queue)
	if err != nil {
		return err
	}
	j.Progress("storing", 0)
	producer.key(j.Entries)
	stock := load.NewStock(j.Entries, j.Size)
	if err := stock.Put(ctx, producer); err != nil {
		return err
	}
	takers, err := openEach(ctx, j, s, func(_ context.Context, c *client.Client, _ int) (load.Taker, error) {
		return func(ctx context.Context, reading *load.Reading) error { return takeSnapshot(ctx, c, queue, reading) }, nil
	})
	if err != nil {
		return err
	}
	j.Progress("measuring", 0)
	if _, _, err := s.measure(report, func() (load.Result, error) { return load.Snapshots(ctx, stock, takers) }); err != nil {
		return err
	}

	// Only an admin may see the tree.
	tree, err := c.Admin().Tree(ctx, queue)
	if errors.Is(err, client.ErrForbidden) {
		return nil
	} else if err != nil {
		return err
	}
	report.Snapshot = &SnapshotFigures{Links: []LinkCopies{}}
	return report.Snapshot.addLinks(tree, j.Entries)
}

// takeSnapshot leaves its subscriber attached, since a link's counters last only while something is attached below it.
func takeSnapshot(ctx context.Context, c *client.Client, queue string, reading *load.Reading) error {
	subscriber, err := c.Listen(ctx, queue, client.ListenOptions{Snapshot: true})
	if err != nil {
		return err
	}
	for event, err := range subscriber.Messages(ctx) {
		switch {
		case err != nil:
			return err
		case event.Gap != nil:
			reading.Gap()
		default:
			reading.Entry(event.Key, event.Body)
		}
	}
	return nil
}

func (f *SnapshotFigures) addLinks(hop client.Hop, entries int) error {
	if hop.Error != "" {
		return fmt.Errorf("the links below %s could not be counted: %s", hop.Name, hop.Error)
	}
	for _, child := range hop.Children {
		if child.Role == "client" || child.Link == nil {
			continue
		}
		copies := rounded(float64(child.Link.Bodies) / float64(entries))
		f.Links = append(f.Links, LinkCopies{hop.Name, child.Name, copies})
		f.MostCopies = max(f.MostCopies, copies)
		if err := f.addLinks(child, entries); err != nil {
			return err
		}
	}
	return nil
}
