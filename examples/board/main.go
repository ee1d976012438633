// Board is a live score board. Each browser follows a state queue over a WebSocket of its own, and receives
// the public scores and its own user's entries. README.md explains it.
//
//	go run ./examples/board
package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/client"
)

var (
	port     = flag.Int("port", 8430, "the page's port on 127.0.0.1")
	minute   = flag.Duration("minute", time.Second, "how long a minute of a match takes")
	lifetime = flag.Duration("token-life", time.Minute, "how long a user's token works")
	join     = flag.String("join", "", "use your cluster, whose WebSockets are at these `URLs`, such as ws://127.0.0.1:8420/v1/ws, with commas between them.\n"+
		"RAMIFY_TOKEN must have an admin's token. This replaces the issuer "+issuer+", and empties "+boardQueue)
)

var socketURLs = regexp.MustCompile(`^wss?://[^\s,;]+/v1/ws(,wss?://[^\s,;]+/v1/ws)*$`)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() > 0 || *minute <= 0 || *lifetime < 2*time.Second || *lifetime > 24*time.Hour {
		log.Fatal("board takes only flags. -minute must be positive, and -token-life from 2s to 24h")
	}
	if *join != "" && !socketURLs.MatchString(*join) {
		log.Fatalf("-join %s: give URLs such as ws://127.0.0.1:8420/v1/ws, with commas between them", *join)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	origin := "http://" + listener.Addr().String()

	dir, err := os.MkdirTemp("", "ramify-board-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	module, err := buildModule(ctx, dir)
	if err != nil {
		return err
	}

	token, urls := os.Getenv("RAMIFY_TOKEN"), strings.Split(*join, ",")
	if *join == "" {
		local, err := startCluster(ctx, dir, origin)
		if err != nil {
			return err
		}
		defer local.close()
		token, urls = local.AdminToken, local.urls
	}
	c, err := client.Dial(ctx, client.Config{Token: token, Name: "board"})
	if err != nil {
		return fmt.Errorf("connecting with the admin's token, which -join takes from RAMIFY_TOKEN: %w", err)
	}
	defer c.Close()

	// A real backend keeps its key, and its issuer is added once, with "ramify issuer add".
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	tokens := signer{key: key, lifetime: *lifetime}
	if err := prepare(ctx, c.Admin(), tokens); err != nil {
		return err
	}

	server := &http.Server{Handler: site(module, urls, tokens), ReadTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()
	log.Printf("\nThe board is at %s/?user=7\nCtrl-C stops it.\n", origin)
	return play(ctx, c, *minute)
}

// prepare tells the cluster to trust the signer's tokens, for two queues only, and clears the board of an earlier run.
func prepare(ctx context.Context, admin client.Admin, tokens signer) error {
	public, err := tokens.publicPEM()
	if err != nil {
		return err
	}
	_, err = admin.AddIssuer(ctx, client.IssuerSettings{Name: issuer, Keys: []string{public},
		Get: []string{boardQueue}, Put: []string{picksQueue}, MaxMessageSize: 1024})
	if err != nil {
		return fmt.Errorf("adding the issuer: %w", err)
	}
	if err := admin.Purge(ctx, boardQueue, client.PurgeOptions{}); !errors.Is(err, client.ErrNotFound) {
		return err
	}
	return nil
}
