package door

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/tally"
)

const (
	// spareConnections is how many connections and requests a user may have beyond one for each subscription that it is allowed.
	spareConnections = 32
	// burstSeconds of a user's put rate may be spent at once.
	burstSeconds = 2
	// requestSlack is the room that a user's request has for all but the body of its largest message.
	requestSlack = 256 << 10
)

// user is what one end user has taken at this server, through all its tokens and connections.
type user struct {
	id            string
	subscriptions tally.Quota
	puts          *rate.Limiter

	// The Broker's mutex guards the rest.
	tokens, connections int
	// forgetting is set while the user has no token, and is remembered only for the puts that it has spent.
	forgetting *time.Timer
}

// joinUser returns a caller's user with one more token, or nil if the caller is no end user. It is called under the mutex.
func (b *Broker) joinUser(caller auth.Caller) *user {
	if caller.User == nil {
		return nil
	}
	perSecond := caller.User.Issuer.MaxPutRate
	u := b.users[caller.ID]
	if u == nil {
		u = &user{id: caller.ID, puts: rate.NewLimiter(rate.Limit(perSecond), burstSeconds*perSecond)}
		b.users[u.id] = u
	}
	// The issuer may have been replaced since the user's last token.
	u.puts.SetLimit(rate.Limit(perSecond))
	u.puts.SetBurst(burstSeconds * perSecond)
	u.tokens++
	return u
}

// leaveUser undoes joinUser. A user is forgotten only once it has regained its whole burst, so it wins nothing by coming back.
// It is called under the mutex.
func (b *Broker) leaveUser(u *user) {
	if u == nil {
		return
	}
	u.tokens--
	b.forgetIfRested(u)
}

func (b *Broker) forgetIfRested(u *user) {
	switch {
	case u.tokens > 0 || u.forgetting != nil:
	case u.puts.Tokens() >= float64(u.puts.Burst()):
		delete(b.users, u.id)
	default:
		u.forgetting = time.AfterFunc(burstSeconds*time.Second, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			u.forgetting = nil
			b.forgetIfRested(u)
		})
	}
}

// IsEndUser reports whether an issuer signed the token, and not the cluster.
func (t *Token) IsEndUser() bool { return t.user != nil }

// Owner names whoever holds the token. All the tokens of one end user have the same, and no other two tokens do.
func (t *Token) Owner() string { return t.caller.ID }

// issuer is for an end user's token only.
func (t *Token) issuer() *model.Issuer { return &t.caller.User.Issuer }

// MaxMessageSize is the largest body that an end user may put. It is 0 for others, who have only their domain's limit.
func (t *Token) MaxMessageSize() int {
	if !t.IsEndUser() {
		return 0
	}
	return t.issuer().MaxMessageSize
}

// MaxRequestSize bounds one request or command of the token's, before it is read. The door's own limit is given.
func (t *Token) MaxRequestSize(ofDoor int) int {
	if !t.IsEndUser() {
		return ofDoor
	}
	return min(ofDoor, 2*t.MaxMessageSize()+requestSlack)
}

// PartOf is how full one of a door's tables may be when the token takes a place in it.
// The last quarter is kept from end users, who may be any number, so that they cannot crowd out the services.
func (t *Token) PartOf(places int) int {
	if t.IsEndUser() {
		return places - places/4
	}
	return places
}

// TakeSubscription counts one more subscriber or consumer of the token's owner at this server, or refuses it.
func (t *Token) TakeSubscription() error { return t.TakeSubscriptions(1) }

// FreeSubscription undoes TakeSubscription. Any token of the same owner that has not been released may do it.
func (t *Token) FreeSubscription() { t.FreeSubscriptions(1) }

// TakeSubscriptions is TakeSubscription for several. It takes all or none.
func (t *Token) TakeSubscriptions(count int) error {
	if !t.IsEndUser() || t.user.subscriptions.TakeWithin(int64(t.issuer().MaxSubscriptions), count) {
		return nil
	}
	return leaf.Refusal(model.CodeLimit, "a user of issuer %s may have %d subscriptions at one server: end some, or raise its --max-subscriptions",
		t.issuer().Name, t.issuer().MaxSubscriptions)
}

// FreeSubscriptions undoes TakeSubscriptions.
func (t *Token) FreeSubscriptions(count int) {
	if t.IsEndUser() {
		t.user.subscriptions.Free(count)
	}
}

// takeConnection is called under the Broker's mutex, as freeConnection is.
func (t *Token) takeConnection(inPlaceOf *Token) error {
	if !t.IsEndUser() {
		return nil
	}
	renews := inPlaceOf != nil && inPlaceOf.user == t.user
	if most := t.issuer().MaxSubscriptions + spareConnections; t.user.connections >= most && !renews {
		return leaf.Refusal(model.CodeLimit, "a user of issuer %s may have %d connections and requests at one server, which is %d more than its --max-subscriptions: close some",
			t.issuer().Name, most, spareConnections)
	}
	t.user.connections++
	return nil
}

func (t *Token) freeConnection() {
	if t.IsEndUser() {
		t.user.connections--
	}
}
