package server

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/admin"
	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

const (
	adminTokenFile = "admin.token"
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
	config.Join = strings.TrimSpace(config.Join)
	s := newServer(config.Config)
	if err := s.startNode(ctx, config); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) startNode(ctx context.Context, config NodeConfig) (err error) {
	if config.FS == nil {
		config.FS = storage.OS()
	}
	if s.dir, err = storage.OpenDir(config.FS, config.Data); err != nil {
		return err
	}
	s.segmentBytes = cmp.Or(config.SegmentBytes, defaultSegmentBytes)
	record, err := readNodeRecord(s.dir)
	if err != nil {
		return err
	}
	isNew := record.ID == 0
	if err := record.agreeWith(config); err != nil {
		return err
	}
	s.config.inherit(record.Config)
	if err := s.listen(sha256.Sum256(append([]byte("reset key "), record.Key...))); err != nil {
		return err
	}
	if isNew {
		if err := s.enrol(ctx, record, config.Copies); err != nil {
			return err
		}
	}
	record.Config = s.config
	if err := record.write(s.dir); err != nil {
		return err
	}
	if err := s.assume(record, config.CertificateLifetime); err != nil {
		return err
	}
	if err := s.openLoops(record); err != nil {
		return err
	}
	s.watchDisk()
	s.serve()
	s.running.Go(s.announceAddr)
	if isNew || len(s.view.Load().Nodes) <= 1 {
		s.awaitHealth(ctx)
	}
	select {
	case err := <-s.failed:
		return err
	default:
		return ctx.Err()
	}
}

// enrol gets a new node its ID, its name and the cluster's authority.
func (s *Server) enrol(ctx context.Context, record *nodeRecord, copies int) error {
	if s.config.Join == "" {
		authority, err := auth.NewAuthority(time.Now())
		if err != nil {
			return err
		}
		record.ID, record.Authority, record.Copies = topology.FirstNode, authority.Marshal(), cmp.Or(copies, defaultCopies)
		s.config.Name = cmp.Or(s.config.Name, topology.DefaultName(record.ID))
		return nil
	}
	token, err := parseJoinToken(s.config.Join, auth.RoleNode)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(token.Addrs, func(addr string) bool { return addr == s.self.Addr })
	if len(others) == 0 {
		return invalid("the token names no node but %s, which is this one: give it another --listen, or use a token from a running node", s.self.Addr)
	}
	answer, err := s.join(ctx, token, others, admin.JoinRequest{Role: auth.RoleNode, Name: s.config.Name, Addr: s.self.Addr, Key: record.publicKey()})
	if err != nil {
		return err
	}
	if copies != 0 && copies != answer.View.Copies {
		s.logger.Warn("--copies counts only when a cluster is founded", zap.Int("copies", answer.View.Copies))
	}
	record.ID, record.Authority, record.Seeds, s.config.Name = answer.Node.ID, answer.Authority, answer.View.Nodes, answer.Node.Name
	return nil
}

// assume takes on the node's identity. A node holds the authority, so it certifies itself at each start.
func (s *Server) assume(record *nodeRecord, certificateLifetime time.Duration) error {
	authority, err := auth.UnmarshalAuthority(record.Authority)
	if err != nil {
		return err
	}
	authority = authority.WithLifetime(certificateLifetime)
	s.self.ID, s.self.Name = record.ID, s.config.Name
	certify := func() ([]byte, error) {
		return authority.Certify(auth.Member{Role: auth.RoleNode, Name: s.self.Name, Node: uint32(s.self.ID)}, record.publicKey(), time.Now())
	}
	certificate, err := certify()
	if err != nil {
		return err
	}
	if s.identity, err = auth.NewIdentity(authority.Trust(), ed25519.NewKeyFromSeed(record.Key), certificate); err != nil {
		return err
	}
	s.desk = &admin.Desk{Host: (*surroundings)(s), Trust: authority.Trust(), Authority: authority, Self: s.self}
	s.keepCertified(certify)
	return nil
}

func (s *Server) openLoops(record *nodeRecord) (err error) {
	var founding *topology.Found
	if record.ID == topology.FirstNode {
		founding = &topology.Found{Copies: record.Copies, Domains: topology.BuiltInDomains(),
			First: topology.Join{Name: s.self.Name, Addr: s.self.Addr, Key: record.publicKey()}}
	}
	r := newRunner[*loop.Topology](s)
	if r.core, err = loop.OpenTopology(loopConfig(r, wire.TopologyPartition), founding, s.publish); err != nil {
		return err
	}
	state, _ := r.core.State()
	view := state.CurrentView()
	s.publish(view)
	s.topology = r
	if err := s.placeCopies(view); err != nil {
		return err
	}
	s.running.Go(r.run)
	for _, seed := range record.Seeds {
		if view.Version == 0 {
			s.linkToNode(seed, false)
		}
	}
	if founding != nil {
		s.adminToken, err = s.writeAdminToken(view)
	}
	return err
}

// refreshAdminToken keeps the nodes' addresses in the founder's token file, so that it works while the founder is down.
func (s *Server) refreshAdminToken(view *wire.View) {
	if s.adminToken != "" && !slices.Equal(s.adminAddrs, admin.TokenAddrs(s.self, view)) {
		if _, err := s.writeAdminToken(view); err != nil {
			s.logger.Warn("the token file was not updated", zap.Error(err))
		}
	}
}

func (s *Server) writeAdminToken(view *wire.View) (string, error) {
	s.adminAddrs = admin.TokenAddrs(s.self, view)
	text, _, err := s.desk.Authority.Invite(auth.RoleAdmin, s.adminAddrs, time.Now(), time.Time{})
	if err == nil {
		err = s.dir.WritePlainFile(adminTokenFile, []byte(text+"\n"))
	}
	if err != nil {
		return "", fmt.Errorf("writing %s: %w", adminTokenFile, err)
	}
	return text, nil
}

// announceAddr tells the topology if the node has come back at another address.
func (s *Server) announceAddr() {
	for s.life.Err() == nil {
		known, ok := s.view.Load().Node(s.self.ID)
		if ok && known.Addr == s.self.Addr {
			return
		}
		ctx, cancel := context.WithTimeout(s.life, 200*time.Millisecond)
		if ok {
			_, _ = s.desk.Propose(ctx, topology.Command{Move: &topology.Move{Node: s.self.ID, Addr: s.self.Addr}})
		}
		<-ctx.Done()
		cancel()
	}
}

// awaitHealth lets copies and primaries settle, so that what is started next meets no hand-over.
func (s *Server) awaitHealth(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	s.await(ctx, func() bool {
		status, err := s.desk.Status(ctx)
		return err == nil && status.Healthy
	})
}
