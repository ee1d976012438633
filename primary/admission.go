package primary

import (
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

// ClassAdded admits a class or refuses it. If its app is not in the state, the answer waits for a round.
func (q *storedQueue) ClassAdded(class *routing.Class) {
	interest := class.Interest
	q.Budget().Spend(admissionWork(interest) + work.Units(len(q.routes)))
	if err := q.checkInterest(interest); err != nil {
		class.Refuse(model.AsError(err))
		return
	}
	q.partition.sweeper.used(q.id)
	if q.state.Domain.Mode != model.Fanout || q.state.AppNamed(interest.App) != nil {
		q.admit(class)
		return
	}
	if !interest.Dead && interest.Generation == 0 {
		appFilter, _ := AppFilter(nil, interest.AppFilter) // checkInterest has passed it.
		q.add(replica.Op{Kind: replica.OpRegister, Name: interest.App, Filter: appFilter})
	} else {
		// A consumer of a later generation has seen the app, so either that has been removed or this primary has been deposed.
		// A round tells which.
		q.add(replica.Op{Kind: replica.OpBarrier})
	}
	q.candidates = append(q.candidates, candidate{class, q.round})
}

// admissionWork is about what it costs to compile and file the filters of a class.
func admissionWork(interest wire.Interest) work.Units {
	return 5*work.Microsecond + work.Items(2*interest.Size())
}

// candidate is a class whose app was not in the state. It is refused if the app is still missing when its round is applied.
type candidate struct {
	class *routing.Class
	round uint64
}

func (q *storedQueue) checkInterest(interest wire.Interest) error {
	if q.state == nil {
		return model.Errorf(model.CodeInvalid, "the channel is not open yet")
	}
	name := q.state.Name
	switch {
	case q.state.Domain.Mode == model.Fanout && interest.App == "":
		return model.Errorf(model.CodeInvalid, "%s is a fan-out queue, so a consumer must name its app: give --app, or the option app", name)
	case q.state.Domain.Mode == model.Fanout:
		if err := model.CheckName("app", interest.App); err != nil {
			return err
		}
		if err := model.CheckNewName("app", interest.App); err != nil && q.state.AppNamed(interest.App) == nil {
			return err
		}
		if !q.state.Domain.Allows(interest.App) {
			return q.notAllowed(interest.App)
		}
	case interest.App != "" && interest.App != model.DefaultApp || interest.AppFilter != "":
		return model.Errorf(model.CodeInvalid,
			"%s is a priority queue, and has no apps or app filters: leave them out, or use a fan-out queue", name)
	}
	if _, err := AppFilter(q.state.AppNamed(interest.App), interest.AppFilter); err != nil {
		return err
	}
	_, err := filter.Compile(interest.Topic, interest.Filter)
	return err
}

// AppFilter returns the stored form of an app filter that a user has written. app is nil if it is new.
// The text that an existing app has stored is always accepted as it is, even if a new app could not have it.
func AppFilter(app *replica.App, written string) (string, error) {
	if app != nil && app.Accepts(written) {
		return written, nil
	}
	resolved, err := filter.ResolveForApp(written)
	if err != nil {
		return "", model.Errorf(model.CodeBadFilter, "app filter: %v", err)
	}
	return resolved, nil
}

func (q *storedQueue) notAllowed(app string) *model.Error {
	return model.Errorf(model.CodeForbidden, "domain %s allows only the apps %.500s, and not %s: use one of them, or change its --apps",
		q.state.Domain.Name, strings.Join(q.state.Domain.Apps, ", "), app)
}

// admitCandidates answers the classes whose app has been registered since, or whose round has passed.
func (q *storedQueue) admitCandidates() {
	q.candidates = slices.DeleteFunc(q.candidates, func(c candidate) bool {
		due := q.state.AppNamed(c.class.Interest.App) != nil || c.round <= q.partition.rounds.applied
		if due {
			q.admit(c.class)
			q.revisit()
		}
		return due
	})
}

func (q *storedQueue) admit(class *routing.Class) {
	interest := class.Interest
	if interest.App == "" {
		interest.App = model.DefaultApp
	}
	state := q.state.AppNamed(interest.App)
	appFilter, badFilter := AppFilter(state, interest.AppFilter)
	switch {
	case !q.state.Domain.Allows(interest.App):
		class.Refuse(q.notAllowed(interest.App))
	case state == nil && len(q.apps) < replica.MaxApps:
		class.Refuse(model.Errorf(model.CodeNotFound, "queue %s has no app %s: see \"ramify queue info\"", q.state.Name, interest.App))
	case state == nil:
		class.Refuse(model.Errorf(model.CodeLimit, "queue %s has %d apps, which is the limit", q.state.Name, replica.MaxApps))
	case badFilter != nil || !state.Accepts(appFilter):
		class.Refuse(q.state.FilterConflict(state, interest.AppFilter))
	case interest.Generation != state.Generation:
		class.RefuseWith(moved(state))
	default:
		q.appsByID[state.ID].addRoute(class)
	}
}

func moved(state *replica.App) wire.Refusal {
	return wire.Refusal{Error: model.Errorf(model.CodeMoved, "app %s is in generation %d", state.Name, state.Generation), Generation: state.Generation}
}

// followApps brings the queue's apps into line with the state's, and ends the consumers of those that have gone or moved.
func (q *storedQueue) followApps() {
	before := q.appsByID
	for _, a := range q.apps {
		switch state := q.state.App(a.state.ID); {
		case state == nil:
			a.endConsumers(wire.Refusal{Error: model.Errorf(model.CodeNotFound, "app %s of %s has been removed", a.state.Name, q.state.Name)})
		case state.Generation != a.generation:
			a.endConsumers(moved(state))
		default:
			continue
		}
		q.selectors.release(a.filterScan.selector)
	}
	q.apps = nil
	q.appsByID = make(map[replica.AppID]*app, len(q.state.Apps))
	for _, state := range q.state.Apps {
		a := before[state.ID]
		if sought := a != nil && a.generation != state.Generation; a == nil || sought {
			a = newApp(q, state)
			if sought {
				a.attendance.restartAfterSeek(q.partition.now)
			}
		}
		q.apps = append(q.apps, a)
		q.appsByID[state.ID] = a
	}
	q.revisit()
}

func (q *storedQueue) ClassRemoved(class *routing.Class) {
	if r := q.routes[class]; r != nil {
		r.table.remove(r)
	}
	q.Budget().Spend(work.Units(len(q.routes) + len(q.candidates)))
	q.candidates = slices.DeleteFunc(q.candidates, func(c candidate) bool { return c.class == class })
}

// Settled takes a verdict from the router, and gives it to the group's app or its dead letters. See app.settle for the rest.
func (q *storedQueue) Settled(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	if r := q.routes[g.Class]; r != nil {
		r.owner.settle(g, s, stray)
	} else if s.Verdict == wire.Claim {
		g.Recall(stray)
	}
}
