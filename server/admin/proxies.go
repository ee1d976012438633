package admin

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/proxylist"
)

const (
	// maxRegistrars is how many nodes are given every report, so that the list of proxies outlives any of them.
	maxRegistrars = 3
	// refreshEvery is how often a registrar fetches what it may have missed. It also does so when the registrars change.
	refreshEvery = 30 * time.Second
)

// proxyService is a node's part in knowing the proxies. A proxy reports to any node (proxy_reporter.go), which keeps the report
// and passes it to the registrars, which are the nodes that keep every report. Status merges the lists of all nodes (proxy_status.go).
type proxyService struct {
	*base
	list proxylist.List
	// complete says that this node is a registrar, and has fetched the others' lists since it became one.
	complete atomic.Bool
}

// nodeSurvey is what a node knows that no other does.
type nodeSurvey struct {
	// CertificateTrouble says what is wrong with its own --tls-cert, or is empty.
	CertificateTrouble string            `msgpack:"certificate_trouble"`
	Proxies            []proxylist.Entry `msgpack:"proxies"`
}

// registrars is the first nodes that this one reaches.
func (s *proxyService) registrars() (ids []model.NodeID) {
	for _, node := range s.proc.View().Nodes {
		if len(ids) < maxRegistrars && s.Calls.Reaches(node.ID) {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// takeReport answers once the registrars have the report, so that a proxy which stops together with this node is not missed.
func (s *proxyService) takeReport(ctx context.Context, report proxylist.Report) (struct{}, error) {
	report = report.Trimmed()
	if _, err := s.keepReport(ctx, report); err != nil {
		return struct{}{}, err
	}
	others := slices.DeleteFunc(s.registrars(), func(id model.NodeID) bool { return id == s.proc.Self.ID })
	call := wire.Call{Method: methodKeepReport, Body: wire.RecordAsBody(&report)}
	// A registrar that misses this gets the next report, or fetches this one.
	process.Each(others, func(id model.NodeID) error {
		_, err := s.Calls.Node(id)(ctx, call)
		return err
	})
	return struct{}{}, nil
}

func (s *proxyService) keepReport(_ context.Context, report proxylist.Report) (struct{}, error) {
	err := report.Check()
	if err == nil && !s.list.Add(proxylist.Entry{Report: report}) {
		err = model.Errorf(model.CodeLimit, "status lists at most %d proxies", proxylist.MaxProxies)
	}
	return struct{}{}, err
}

func (s *proxyService) surveyHere() nodeSurvey {
	return nodeSurvey{CertificateTrouble: s.CertificateTrouble(), Proxies: s.list.Entries()}
}

// survey asks each node of a view, and merges their lists. A node that does not answer, or is of an earlier release, has an empty survey.
// A registrar merges them into its own, so a node that has restarted has the list back before it says that it is ready.
func (s *proxyService) survey(ctx context.Context, view *model.View) (surveys []nodeSurvey, merged *proxylist.List) {
	surveys = process.Each(view.Nodes, func(node model.Node) (survey nodeSurvey) {
		if body, err := s.Calls.Node(node.ID)(ctx, wire.Call{Method: methodSurvey}); err == nil {
			wire.DecodeRecord(wire.NewDecoder(body), &survey)
		}
		return survey
	})
	merged = new(proxylist.List)
	if slices.Contains(s.registrars(), s.proc.Self.ID) {
		merged = &s.list
	}
	for _, survey := range surveys {
		for _, entry := range survey.Proxies {
			merged.Add(entry)
		}
	}
	return surveys, merged
}

// KeepProxyList starts to keep this node's list complete, for as long as the node is a registrar.
func (s *Service) KeepProxyList() {
	var lastRegistrars []model.NodeID
	var refreshed time.Time
	s.proc.Every(time.Second, func() {
		registrars := s.proxies.registrars()
		isRegistrar := slices.Contains(registrars, s.proc.Self.ID)
		if isRegistrar && (!slices.Equal(registrars, lastRegistrars) || time.Since(refreshed) >= refreshEvery) {
			s.proxies.survey(s.proc.Context(), s.proc.View())
			refreshed = time.Now()
		}
		lastRegistrars = registrars
		s.proxies.complete.Store(isRegistrar)
	})
}

// CountProxies counts the proxies that report. It asks no other node, so only a registrar knows.
func (s *Service) CountProxies() (up, missing int, known bool) {
	if !s.proxies.complete.Load() {
		return 0, 0, false
	}
	for _, proxy := range s.proxies.list.Proxies() {
		if proxy.Up {
			up++
		} else {
			missing++
		}
	}
	return up, missing, true
}
