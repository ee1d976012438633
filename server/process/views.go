package process

import (
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/model"
)

// Views keeps the latest view of the cluster. A node gets views from its copy of the topology, and a proxy from its parents.
type Views struct {
	latest  atomic.Pointer[model.View]
	changed Signal
}

// View is never nil, and must not be changed.
func (v *Views) View() *model.View { return v.latest.Load() }

// ViewChanged is raised after each new view.
func (v *Views) ViewChanged() Signal { return v.changed }

// Publish takes a view, unless a later one is known.
func (v *Views) Publish(view *model.View) {
	for known := v.View(); view.After(known); known = v.View() {
		if v.latest.CompareAndSwap(known, view) {
			v.changed.Raise()
		}
	}
}

// ReplaceView takes the view of another founding, whose versions cannot be compared. The caller raises ViewChanged.
func (v *Views) ReplaceView(view *model.View) { v.latest.Store(view) }
