package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/roster"
)

const certificateRemedy = "put a valid certificate and its key in the files of --tls-cert and --tls-key; that needs no restart"

// status lists the proxies. It warns of those that are missing, and of the certificates of nodes and proxies.
func (s *proxyService) status(ctx context.Context, view *model.View) (list []client.ProxyStatus, warnings []client.Warning) {
	surveys, merged := s.survey(ctx, view)
	// older has the parents of each proxy that is too old to report.
	older := map[roster.Place][]string{}
	for i, survey := range surveys {
		name := view.Nodes[i].Name
		if survey.CertificateTrouble != "" {
			warnings = append(warnings, badCertificate("node "+name, survey.CertificateTrouble))
		}
		for _, child := range survey.OlderProxies {
			older[child] = append(older[child], name)
		}
	}
	proxies := merged.Proxies()
	now := s.WallClock()
	for _, proxy := range proxies {
		list = append(list, proxyStatus(proxy, now))
		if proxy.Up {
			for _, child := range proxy.Report.OlderChildren {
				older[child] = append(older[child], proxy.Report.Place.Name)
			}
		}
	}
	for place, parents := range older {
		// A link that was replaced may linger beside the new one.
		slices.Sort(parents)
		list = append(list, client.ProxyStatus{Name: place.Name, Host: place.Host, Addr: place.Addr, Up: true, Parents: slices.Compact(parents)})
	}
	slices.SortStableFunc(list, func(a, b client.ProxyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Addr, b.Addr))
	})
	return list[:min(len(list), roster.MaxProxies)], slices.Concat(missingProxies(proxies), warnings, badProxyCertificates(proxies))
}

func proxyStatus(proxy roster.Proxy, now time.Time) client.ProxyStatus {
	report := proxy.Report
	status := client.ProxyStatus{Name: report.Place.Name, Host: report.Place.Host, Addr: report.Place.Addr, Up: proxy.Up,
		Parents: append([]string{}, report.Parents...), Connections: report.Connections, Version: report.Version}
	if !proxy.Up {
		status.LastSeen = now.Add(-proxy.Silence).UTC().Round(time.Second)
	}
	return status
}

// missingProxies names those that had the most connections.
func missingProxies(proxies []roster.Proxy) []client.Warning {
	missing := slices.DeleteFunc(slices.Clone(proxies), func(p roster.Proxy) bool { return p.Up })
	slices.SortStableFunc(missing, func(a, b roster.Proxy) int { return cmp.Compare(b.Report.Connections, a.Report.Connections) })
	var warnings []client.Warning
	for _, proxy := range missing {
		place := proxy.Report.Place
		warnings = append(warnings, client.Warning{Kind: client.WarnProxyGone,
			Detail: fmt.Sprintf("proxy %s (%s, on host %s) vanished %s ago, with %s",
				place.Name, place.Addr, place.Host, roughly(proxy.Silence), english.Plural(proxy.Report.Connections, "connection", "")),
			Remedy: "start it again or, if it runs, check its way to its parents; if it is gone for good, this warning ends after an hour"})
	}
	return sumUp(warnings, len(warnings), "proxies that have vanished", "run \"ramify status --json\" to list them")
}

func badProxyCertificates(proxies []roster.Proxy) []client.Warning {
	var warnings []client.Warning
	for _, proxy := range proxies {
		if trouble := proxy.Report.CertificateTrouble; proxy.Up && trouble != "" {
			warnings = append(warnings, badCertificate("proxy "+proxy.Report.Place.Name, trouble))
		}
	}
	return sumUp(warnings, len(warnings), "proxies whose --tls-cert needs attention", "read their logs, and "+certificateRemedy)
}

func badCertificate(server, trouble string) client.Warning {
	return client.Warning{Kind: client.WarnBadCertificate, Detail: "the --tls-cert of " + server + " " + trouble, Remedy: certificateRemedy}
}
