// Cache keeps copies of a database's values in two clients. Once one of them has invalidated a key,
// the other can no longer serve the old value.
//
//	RAMIFY_TOKEN=$(ramify invite client) go run ./examples/cache
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const queue = "stream/prices"

// database stands for a real one.
type database struct {
	prices sync.Map
	reads  atomic.Int64
}

func (db *database) load(_ context.Context, item string) (string, error) {
	db.reads.Add(1)
	if price, found := db.prices.Load(item); found {
		return price.(string), nil
	}
	return "", fmt.Errorf("%s has no price", item)
}

func run(ctx context.Context, config client.Config, out io.Writer) error {
	var db database
	db.prices.Store("tea", "3.00")

	// Each of these would be in a process of its own.
	var caches [2]*client.Cache[string]
	for i := range caches {
		c, err := client.Dial(ctx, config)
		if err != nil {
			return err
		}
		defer c.Close()
		if caches[i], err = client.NewCache(ctx, c, queue, db.load, client.CacheOptions{MaxAge: time.Hour}); err != nil {
			return err
		}
	}
	shop, office := caches[0], caches[1]
	show := func() error {
		price, err := shop.Get(ctx, "tea")
		if err == nil {
			fmt.Fprintf(out, "tea costs %s (database reads: %d)\n", price, db.reads.Load())
		}
		return err
	}
	for range 2 {
		if err := show(); err != nil {
			return err
		}
	}

	// A writer changes the database first, and then invalidates the key.
	db.prices.Store("tea", "3.50")
	if err := office.Invalidate(ctx, "tea"); err != nil {
		return err
	}
	fmt.Fprintln(out, "the price has changed")
	return show()
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, client.Config{Token: os.Getenv("RAMIFY_TOKEN")}, os.Stdout)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}
