package redis

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/doorway"
)

// linger keeps an unused client for a program that connects anew for each PUBLISH.
const linger = 2 * time.Second

// account is the one client that all connections with a token share.
type account struct {
	token string
	// dialed is closed when client or err is set.
	dialed chan struct{}
	client *client.Client
	err    error
	// life ends with the client, as when the token is revoked.
	life context.Context
	// users is guarded by the door's mutex. unused is signalled when it falls to 0.
	users  int
	unused chan struct{}

	// opening is held while a producer or the audience is made.
	opening chan struct{}
	// The producers differ in their doorway.OnLostPath.
	stopping, repeating atomic.Pointer[client.Producer]
	audience            atomic.Pointer[audience]
}

// signIn returns the token's account, with one more user.
func (d *Door) signIn(token string) (*account, error) {
	d.mu.Lock()
	a := d.accounts[token]
	if a == nil {
		a = &account{token: token, dialed: make(chan struct{}), unused: make(chan struct{}, 1), opening: make(chan struct{}, 1)}
		d.accounts[token] = a
		d.running.Go(func() { d.keep(a) })
	}
	a.users++
	d.mu.Unlock()
	<-a.dialed
	if a.err != nil {
		return nil, a.err
	}
	return a, nil
}

func (d *Door) signOut(a *account) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a.users--
	if a.users == 0 {
		signal(a.unused)
	}
}

// forget takes an account off the list, unless it must be unused and is not.
func (d *Door) forget(a *account, onlyUnused bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if onlyUnused && a.users > 0 {
		return false
	}
	if d.accounts[a.token] == a {
		delete(d.accounts, a.token)
	}
	return true
}

// keep owns an account's client, from the dial to the close.
func (d *Door) keep(a *account) {
	life, end := context.WithCancel(d.life)
	defer end()
	ctx, cancel := context.WithTimeout(life, d.Patience/2)
	a.life = life
	a.client, a.err = d.Dial(ctx, client.Config{Token: a.token, Name: "redis"})
	cancel()
	if a.err != nil {
		d.forget(a, false)
		close(a.dialed)
		return
	}
	close(a.dialed)
	defer a.client.Close()
	defer d.forget(a, false)
	var lingered <-chan time.Time
	for {
		select {
		case <-a.unused:
			lingered = time.After(linger)
		case <-lingered:
			if d.forget(a, true) {
				return
			}
		case <-a.client.Done():
			return
		case <-life.Done():
			return
		}
	}
}

// openOnce fills an empty slot of an account.
func openOnce[T any](ctx context.Context, a *account, slot *atomic.Pointer[T], open func(context.Context) (*T, error)) (*T, error) {
	if opened := slot.Load(); opened != nil {
		return opened, nil
	}
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	select {
	case a.opening <- struct{}{}:
		defer func() { <-a.opening }()
	case <-ctx.Done():
		return nil, client.ErrUnreachable
	}
	if opened := slot.Load(); opened != nil {
		return opened, nil
	}
	opened, err := open(ctx)
	slot.Store(opened)
	return opened, err
}

func (a *account) producerSlot(rule doorway.OnLostPath) *atomic.Pointer[client.Producer] {
	if rule == doorway.Repeat {
		return &a.repeating
	}
	return &a.stopping
}

// producer returns the one with that rule, if the token may publish.
func (a *account) producer(ctx context.Context, rule doorway.OnLostPath) (*client.Producer, error) {
	return openOnce(ctx, a, a.producerSlot(rule), func(ctx context.Context) (*client.Producer, error) {
		return a.client.Producer(doorway.WithOnLostPath(ctx, rule), Queue, client.ProducerOptions{})
	})
}

// retire makes way for a new producer in the place of one that has ended.
func (a *account) retire(p *client.Producer, rule doorway.OnLostPath) {
	if a.producerSlot(rule).CompareAndSwap(p, nil) {
		// Each of its failures has been told to a connection.
		_ = p.Close()
	}
}

// listeners returns the audience, if the token may subscribe.
func (a *account) listeners(ctx context.Context) (*audience, error) {
	if last := a.audience.Load(); last != nil && last.tap.Err() != nil {
		a.audience.CompareAndSwap(last, nil)
	}
	return openOnce(ctx, a, &a.audience, func(ctx context.Context) (_ *audience, err error) {
		fresh := &audience{subjects: map[string]*subject{}}
		if fresh.tap, err = doorway.OpenTap(ctx, a.client, Queue, fresh); err != nil {
			return nil, err
		}
		return fresh, nil
	})
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
