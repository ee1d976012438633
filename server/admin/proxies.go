package admin

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/roster"
)

const (
	// rosterKeepers is how many nodes are given every report, so that the roster outlives any of them.
	rosterKeepers = 3
	// refreshEvery is how often a keeper fetches what it may have missed. It also does so when the keepers change.
	refreshEvery = 30 * time.Second
)

// proxyService is a node's part in knowing the proxies. A proxy reports to any node (proxy_reporter.go), which keeps the report
// and passes it to the keepers. Status merges the rosters of all nodes (proxy_status.go).
type proxyService struct {
	*base
	roster roster.Roster
	// complete says that this node is a keeper, and has fetched the others' rosters since it became one.
	complete atomic.Bool
}

// nodeSurvey is what a node knows that no other does.
type nodeSurvey struct {
	// CertificateTrouble says what is wrong with its own --tls-cert, or is empty.
	CertificateTrouble string         `msgpack:"certificate_trouble"`
	Roster             []roster.Entry `msgpack:"roster"`
	// OlderProxies has those that are linked to it, and whose release is too old to report.
	OlderProxies []roster.Place `msgpack:"older_proxies"`
}

// keepers is the first nodes that this one reaches.
func (s *proxyService) keepers() (ids []model.NodeID) {
	for _, node := range s.proc.View().Nodes {
		if len(ids) < rosterKeepers && s.Calls.Reaches(node.ID) {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// takeReport answers once the keepers have the report, so that a proxy which stops together with this node is not missed.
func (s *proxyService) takeReport(ctx context.Context, report roster.Report) (struct{}, error) {
	report = report.Trimmed()
	if _, err := s.keepReport(ctx, report); err != nil {
		return struct{}{}, err
	}
	others := slices.DeleteFunc(s.keepers(), func(id model.NodeID) bool { return id == s.proc.Self.ID })
	call := wire.Call{Method: methodKeepReport, Body: wire.RecordAsBody(&report)}
	// A keeper that misses this gets the next report, or fetches this one.
	process.Each(others, func(id model.NodeID) error {
		_, err := s.Calls.Node(id)(ctx, call)
		return err
	})
	return struct{}{}, nil
}

func (s *proxyService) keepReport(_ context.Context, report roster.Report) (struct{}, error) {
	err := report.Check()
	if err == nil && !s.roster.Add(roster.Entry{Report: report}) {
		err = model.Errorf(model.CodeLimit, "status lists at most %d proxies", roster.MaxProxies)
	}
	return struct{}{}, err
}

func (s *proxyService) surveyHere() nodeSurvey {
	return nodeSurvey{CertificateTrouble: s.CertificateTrouble(), Roster: s.roster.Entries(), OlderProxies: s.OlderProxies()}
}

// survey asks each node of a view, and merges their rosters. A node that does not answer, or is of an earlier release, has an empty survey.
// A keeper merges them into its own, so a node that has restarted has the roster back before it says that it is ready.
func (s *proxyService) survey(ctx context.Context, view *model.View) (surveys []nodeSurvey, merged *roster.Roster) {
	surveys = process.Each(view.Nodes, func(node model.Node) (survey nodeSurvey) {
		if body, err := s.Calls.Node(node.ID)(ctx, wire.Call{Method: methodSurvey}); err == nil {
			wire.DecodeRecord(wire.NewDecoder(body), &survey)
		}
		return survey
	})
	merged = new(roster.Roster)
	if slices.Contains(s.keepers(), s.proc.Self.ID) {
		merged = &s.roster
	}
	for _, survey := range surveys {
		for _, entry := range survey.Roster {
			merged.Add(entry)
		}
	}
	return surveys, merged
}

// KeepRoster starts to keep this node's roster complete, for as long as the node is a keeper.
func (s *Service) KeepRoster() {
	var lastKeepers []model.NodeID
	var refreshed time.Time
	s.proc.Every(time.Second, func() {
		keepers := s.proxies.keepers()
		isKeeper := slices.Contains(keepers, s.proc.Self.ID)
		if isKeeper && (!slices.Equal(keepers, lastKeepers) || time.Since(refreshed) >= refreshEvery) {
			s.proxies.survey(s.proc.Context(), s.proc.View())
			refreshed = time.Now()
		}
		lastKeepers = keepers
		s.proxies.complete.Store(isKeeper)
	})
}

// CountProxies counts the proxies that report. It asks no other node, so only a keeper knows.
func (s *Service) CountProxies() (up, missing int, known bool) {
	if !s.proxies.complete.Load() {
		return 0, 0, false
	}
	for _, proxy := range s.proxies.roster.Proxies() {
		if proxy.Up {
			up++
		} else {
			missing++
		}
	}
	return up, missing, true
}
