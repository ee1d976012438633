package renewal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// sourcePatience bounds one call of a Source.
const sourcePatience = 10 * time.Second

var errSlowSource = fmt.Errorf("it took more than %v", sourcePatience)

// Source gives the text of the token that should be used from now on.
type Source func(context.Context) (string, error)

// Token is a token's text, and what that says.
type Token struct {
	auth.Token
	Text string
}

// Parse reads a token, which may have come from a file with a byte-order mark and a line end.
func Parse(text string) (Token, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	if strings.HasPrefix(text, "@") {
		return Token{}, errors.New("the token starts with @, which names a file only to the ramify command: give the file's text")
	}
	token, err := auth.ParseToken(text)
	return Token{token, strings.TrimSpace(text)}, err
}

// fetcher calls a Source, which is the user's code and may block for ever. It makes one call at a time, for all who ask meanwhile.
type fetcher struct {
	source Source
	// life ends the call that is under way.
	life context.Context

	mu sync.Mutex
	// running is nil between calls.
	running *sourceCall
}

// sourceCall has its result once done is closed.
type sourceCall struct {
	deadline time.Time
	done     chan struct{}
	text     string
	err      error
}

// fetch returns what the source gives. The call outlasts ctx, so that a slow one which a link's end has interrupted serves the next dial.
func (f *fetcher) fetch(ctx context.Context) (Token, error) {
	call := f.start()
	ctx, cancel := context.WithDeadlineCause(ctx, call.deadline, errSlowSource)
	defer cancel()
	select {
	case <-call.done:
	case <-ctx.Done():
		return Token{}, context.Cause(ctx)
	}
	if call.err != nil {
		return Token{}, call.err
	}
	return Parse(call.text)
}

func (f *fetcher) start() *sourceCall {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		f.running = &sourceCall{deadline: time.Now().Add(sourcePatience), done: make(chan struct{})}
		go f.run(f.running)
	}
	return f.running
}

func (f *fetcher) run(call *sourceCall) {
	ctx, cancel := context.WithDeadline(f.life, call.deadline)
	defer cancel()
	call.text, call.err = f.source(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = nil
	close(call.done)
}
