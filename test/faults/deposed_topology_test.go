package faults

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestADeposedLeaderOfTheTopologyGivesNoAnswerFromItsOldView(t *testing.T) {
	t.Parallel()
	const made = "priority/made-since"
	for name, misses := range map[string]func(context.Context, client.Admin) (bool, error){
		"a queue": func(ctx context.Context, a client.Admin) (bool, error) {
			_, err := a.Queue(ctx, made)
			return errors.Is(err, client.ErrNotFound), nil
		},
		"a search": func(ctx context.Context, a client.Admin) (bool, error) {
			page, err := a.SearchQueues(ctx, client.QueueSearch{Text: "made"})
			return page.Matches == 0, err
		},
		"the tokens": func(ctx context.Context, a client.Admin) (bool, error) {
			tokens, err := a.Tokens(ctx)
			return !slices.ContainsFunc(tokens, func(token client.TokenInfo) bool { return token.Role == "client" }), err
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				deposed := w.Nodes[0]
				stale, fresh := w.Dial(deposed.Addr()).Admin(), w.Dial(w.Nodes[1].Addr())
				// The others see their links end and elect at once. The leader notices only after an election's timeout.
				heal2, heal3 := w.net.Cut(host(deposed), "node-2"), w.net.Cut(host(deposed), "node-3")
				Must(fresh.Admin().Invite(w.Ctx, client.Invitation{Role: "client"}))(t)
				w.Producer(fresh, made)
				time.AfterFunc(3*time.Second, func() { heal2(); heal3() })
				if missed, err := misses(w.Ctx, stale); missed || err != nil {
					t.Fatalf("the answer lacks what was confirmed before the question: %t; %v", missed, err)
				}
				w.pass(3 * time.Second)
			})
		})
	}
}
