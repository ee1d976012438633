package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// stateLife is how long a state of more than a page is kept after its reader has fetched one.
	stateLife = 30 * time.Second
	// maxStates bounds the states that are kept. The one that was read longest ago gives way.
	maxStates = 4
)

// keptStates is the states that backups are reading, the one that was read last at the end. Each one's Data is whole.
type keptStates struct {
	mu   sync.Mutex
	list []keptState
}

type keptState struct {
	wire.StatePage
	expiry *time.Timer
}

func (k *keptStates) find(id uint64) (wire.StatePage, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	at := slices.IndexFunc(k.list, func(s keptState) bool { return s.ID == id })
	if at < 0 {
		return wire.StatePage{}, false
	}
	state := k.list[at]
	state.expiry.Reset(stateLife)
	k.list = append(slices.Delete(k.list, at, at+1), state)
	return state.StatePage, true
}

func (k *keptStates) keep(state wire.StatePage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id := state.ID
	expiry := time.AfterFunc(stateLife, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.list = slices.DeleteFunc(k.list, func(s keptState) bool { return s.ID == id })
	})
	k.list = append(slices.Delete(k.list, 0, max(len(k.list)+1-maxStates, 0)), keptState{state, expiry})
}
