package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const (
	// boardQueue has an entry for each thing that a page shows. Only the game puts there.
	boardQueue = "state/board"
	// picksQueue carries what users ask for, which the game checks.
	picksQueue = "priority/board-picks"
)

// game keeps the state queue equal to the league.
type game struct {
	board *client.Producer

	mu     sync.Mutex
	league *league
	// stored has the body of each entry that the queue is known to have.
	stored map[entry]string
}

// play runs the matches and takes the users' picks, until ctx ends or the cluster refuses something.
func play(ctx context.Context, c *client.Client, minute time.Duration) error {
	board, err := c.Producer(ctx, boardQueue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	picks, err := c.Consumer(ctx, picksQueue, client.ConsumerOptions{})
	if err != nil {
		return err
	}
	g := &game{board: board, league: newLeague(), stored: map[entry]string{}}
	ended := make(chan error, 1)
	go func() { ended <- picks.Run(ctx, 1, g.takePick) }()
	for clock := time.Tick(minute); ; {
		if err := g.change(ctx, (*league).playMinute); err != nil {
			return err
		}
		select {
		case <-clock:
		case err := <-ended:
			return err
		}
	}
}

// takePick trusts the topic to say who is picking, since each user's token allows only one. It trusts nothing in the body.
func (g *game) takePick(ctx context.Context, d *client.Delivery) error {
	var id int
	var asked pick
	_, err := fmt.Sscanf(d.Topic, "user.%d", &id)
	if errors.Join(err, json.Unmarshal(d.Body, &asked)) != nil {
		return nil // It is acked and forgotten, so that nobody can fill the queue with dead letters.
	}
	return g.change(ctx, func(l *league) { l.pick(id, asked.Match, asked.Team) })
}

// change applies a step to the league, and stores the entries that it changed. The producer resends through any failover.
func (g *game) change(ctx context.Context, step func(*league)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	step(g.league)

	var changes []client.Message
	bodies := map[entry]string{}
	for e, value := range g.league.entries() {
		body, err := json.Marshal(value)
		if err != nil {
			return err
		}
		bodies[e] = string(body)
		if g.stored[e] != bodies[e] {
			changes = append(changes, client.Message{Topic: e.topic, Key: e.key, Body: body})
		}
	}
	for e := range g.stored {
		if _, exists := bodies[e]; !exists {
			changes = append(changes, client.Message{Topic: e.topic, Key: e.key, Delete: true})
		}
	}

	for _, m := range changes {
		if _, err := g.board.PutAsync(ctx, m); err != nil {
			return err
		}
	}
	if err := g.board.Flush(ctx); err != nil {
		return err
	}
	g.stored = bodies
	return nil
}
