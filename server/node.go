package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

const (
	minReserve = 64 << 10
	// settlePatience bounds a new node's wait for the cluster to take it in, before it says that it is ready anyway.
	settlePatience = 5 * time.Second
)

// StartNode founds a cluster, joins one or comes back to its own, and returns when the node can serve.
func StartNode(ctx context.Context, config NodeConfig) (*Server, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if config.Copies != 0 && config.Copies != 3 && config.Copies != 5 {
		return nil, invalid("--copies is 3 or 5, not %d", config.Copies)
	}
	join, authority, err := splitJoin(config.Join)
	if err != nil {
		return nil, err
	}
	config.Join = join
	s := newServer(config.Config)
	if err := s.startNode(ctx, config, authority); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// startNode is given an authority with a founder's token.
func (s *Server) startNode(ctx context.Context, config NodeConfig, authority *auth.Authority) (err error) {
	if config.FS == nil {
		config.FS = storage.OwnedLike(config.Data)
	}
	s.segmentBytes = cmp.Or(config.SegmentBytes, storage.DefaultSegmentBytes)
	s.reserve = storage.NewReserve(config.FS, max(reservedSegments*s.segmentBytes, minReserve))
	if s.dir, err = storage.OpenDir(s.reserve, config.Data); err != nil {
		return err
	}
	if s.record, err = openRecord(s.dir); err != nil {
		return err
	}
	record := new(s.record.snapshot())
	isNew, isRestored := record.ID == 0, record.isJustRestored()
	if isRestored {
		record.Config.Name = cmp.Or(config.Name, record.Config.Name)
	}
	if err := record.agreeWith(config); err != nil {
		return err
	}
	if err := s.followLastStart(record, config.Repeat); err != nil {
		return err
	}
	if err := s.listen(sha256.Sum256(append([]byte("reset key "), record.Key...))); err != nil {
		return err
	}
	if isNew {
		if err := s.enrol(ctx, record, config.Copies, authority); err != nil {
			return err
		}
	}
	if isRestored {
		if err := loop.NameRestored(s.dir, record.topologyCopy(), s.config.Name); err != nil {
			return err
		}
	}
	record.Config = s.toRemember(config)
	if err := s.record.update(func(r *nodeRecord) { *r = *record }); err != nil {
		return err
	}
	if err := s.assume(record, config.CertificateLifetime); err != nil {
		return err
	}
	s.watchDisk(config.Data)
	if err := s.openLoops(record); err != nil {
		return err
	}
	s.writeCA()
	s.serve()
	s.running.Go(s.announceAddr)
	s.running.Go(s.seekNodes)
	s.every(time.Second, func() { s.desk.FinishRemovals(s.life) })
	s.every(time.Second, func() { s.desk.ForgetRetired(s.life) })
	s.every(time.Second, func() { s.desk.WeighDomains(s.life) })
	s.every(time.Second, func() { s.desk.RevokeFormerNodes(s.life) })
	s.every(30*time.Second, func() { s.desk.AdoptStrays(s.life) })
	if isNew || len(s.view.Load().Nodes) <= 1 {
		s.awaitHealth(ctx)
	} else {
		// A node that is no longer a member hears so from the first that it reaches.
		s.awaitLinks(ctx, 0)
	}
	select {
	case err := <-s.failed:
		return err
	default:
		return ctx.Err()
	}
}

func (s *Server) openLoops(record *nodeRecord) (err error) {
	var founding *topology.Found
	if record.ID == topology.FirstNode {
		founding = &topology.Found{Founding: record.Founding, Copies: record.Copies, Founders: record.Founders, Level: model.LatestLevel, Domains: topology.BuiltInDomains(),
			First: topology.Join{Name: s.self.Name, Addr: s.self.Addr, Key: record.publicKey()}}
		if record.Founders > 0 {
			for _, token := range initialTokens(s.desk.Trust) {
				founding.Tokens = append(founding.Tokens, admin.RecordOf(token, string(token.Role)+".token of init"))
			}
		}
	}
	r := newRunner[*loop.Topology](s)
	r.core = loop.NewTopology(loopConfig(r, model.TopologyPartition), founding, s.publish)
	s.topology = r
	var damage error = &storage.CorruptError{Path: "the topology", Reason: "that was found in an earlier run"}
	if !record.TopologyDamaged {
		damage = r.core.Open(record.topologyCopy())
	}
	if damage != nil {
		s.copyFailed(model.TopologyPartition, record.topologyCopy(), damage)
	} else {
		state, _ := r.core.State()
		s.publish(state.CurrentView())
	}
	view := s.view.Load()
	s.placeCopies(view)
	s.running.Go(r.run)
	for _, seed := range record.Seeds {
		s.linkToNode(seed, false)
	}
	// The file of an earlier run is still good, so a full disk need not keep the node from starting.
	err = s.writeAdminToken(view)
	if view.Version > 0 && errors.Is(err, storage.ErrDiskFull) {
		return nil
	}
	return err
}

// announceAddr tells the topology where the node listens and serves HTTP, whenever the view says otherwise.
// The view that a node starts with may be old, so one look would not do.
func (s *Server) announceAddr() {
	s.await(s.life, func() bool {
		_, known := s.view.Load().Node(s.self.ID)
		return known
	})
	announce := func() {
		if known, ok := s.view.Load().Node(s.self.ID); ok && (known.Addr != s.self.Addr || known.HTTP != s.self.HTTP) {
			if _, err := s.insist(topology.Command{Move: &topology.Move{Node: s.self.ID, Addr: s.self.Addr, HTTP: s.self.HTTP}}); model.Final(err) {
				s.fail(err)
			}
		}
	}
	announce()
	s.every(time.Second, announce)
}

// awaitHealth lets copies and primaries settle, so that what is started next meets no hand-over.
func (s *Server) awaitHealth(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	s.await(ctx, func() bool {
		status, err := s.desk.Status(ctx)
		return err == nil && status.Healthy && s.adminToken.recorded.Load()
	})
}
