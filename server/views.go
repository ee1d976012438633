package server

import (
	"sync"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
)

// publish takes a view, unless a later one is known.
func (s *Server) publish(view *model.View) {
	for known := s.view.Load(); view.After(known); known = s.view.Load() {
		if s.view.CompareAndSwap(known, view) {
			s.announceView()
		}
	}
}

func (s *Server) announceView() {
	select {
	case s.viewChanged <- struct{}{}:
	default:
	}
}

func (s *Server) followViews() {
	for {
		select {
		case <-s.viewChanged:
		case <-s.life.Done():
			return
		}
		view := s.view.Load()
		s.directory.clear()
		s.reserveDescriptors(view)
		s.linkTo(view)
		s.sessions.tell(view)
		if !s.isNode() {
			continue
		}
		if view.Former(s.self.ID) {
			s.fail(errFormerMember(s.self.Name))
		}
		s.placeCopies(view)
		if err := s.record.update(func(r *nodeRecord) { r.Seeds = view.Nodes }); err != nil {
			s.logger.Warn("the list of nodes was not saved", zap.Error(err))
		}
		s.refreshAdminToken(view)
	}
}

// placeCopies opens the node's copies, all at once.
func (s *Server) placeCopies(view *model.View) {
	var placing sync.WaitGroup
	for _, want := range view.Partitions {
		if want.ID == model.TopologyPartition {
			continue
		}
		placing.Go(func() {
			_ = (*surroundings)(s).InPartition(want.ID, func(p *loop.Partition) {
				if err := p.SetView(view); err != nil {
					s.copyFailed(want.ID, want.CopyOn(s.self.ID), err)
				}
			})
		})
	}
	placing.Wait()
}
