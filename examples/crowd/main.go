// Crowd opens 5,000 tables of scores at each address that it is given. Each starts with the current score, and follows
// the next. Tables that share a client share its connection, which carries a change once.
//
//	RAMIFY_TOKEN=$(ramify invite client) go run ./examples/crowd PROXY...
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const (
	queue, match = "state/scores", "final"
	perAddress   = 5000
)

func run(ctx context.Context, token string, addrs []string) error {
	referee, err := client.Dial(ctx, client.Config{Token: token})
	if err != nil {
		return err
	}
	defer referee.Close()
	scores, err := referee.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	if _, err := scores.Put(ctx, client.Message{Key: match, Body: []byte("0-0")}); err != nil {
		return err
	}

	var crowd []*client.Table
	for _, addr := range addrs {
		c, err := client.Dial(ctx, client.Config{Token: token, Addrs: []string{addr}})
		if err != nil {
			return err
		}
		defer c.Close()
		for range perAddress {
			table, err := c.Table(ctx, queue, client.ListenOptions{})
			if err != nil {
				return err
			}
			crowd = append(crowd, table)
		}
	}
	if err := await(ctx, crowd, "0-0"); err != nil {
		return err
	}
	if _, err := scores.Put(ctx, client.Message{Key: match, Body: []byte("1-0")}); err != nil {
		return err
	}
	return await(ctx, crowd, "1-0")
}

// await waits until every table shows a score.
func await(ctx context.Context, crowd []*client.Table, score string) error {
	for _, table := range crowd {
		if err := awaitOne(ctx, table, score); err != nil {
			return err
		}
	}
	fmt.Println(len(crowd), "tables show", score)
	return nil
}

// awaitOne asks for the changes before it reads the table, so that none can fall between the two.
func awaitOne(ctx context.Context, table *client.Table, score string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changes := table.Changes(ctx)
	if m, _ := table.Get("", match); string(m.Body) == score {
		return nil
	}
	for m, err := range changes {
		if err != nil || m.Key == match && string(m.Body) == score {
			return err
		}
	}
	return client.ErrClosed
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("give the address of each proxy")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := run(ctx, os.Getenv("RAMIFY_TOKEN"), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
