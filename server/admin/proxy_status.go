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
	"github.com/ramify-mq/ramify/server/proxylist"
)

const certificateRemedy = "put a valid certificate and its key in the files of --tls-cert and --tls-key; that needs no restart"

// status lists the proxies. It warns of those that are missing, and of the certificates of nodes and proxies.
func (s *proxyService) status(ctx context.Context, view *model.View) (list []client.ProxyStatus, warnings []client.Warning) {
	surveys, merged := s.survey(ctx, view)
	for i, survey := range surveys {
		if survey.CertificateTrouble != "" {
			warnings = append(warnings, badCertificate("node "+view.Nodes[i].Name, survey.CertificateTrouble))
		}
	}
	proxies := merged.Proxies()
	now := s.WallClock()
	for _, proxy := range proxies {
		list = append(list, proxyStatus(proxy, now))
	}
	return list, slices.Concat(missingProxies(proxies), warnings, badProxyCertificates(proxies))
}

func proxyStatus(proxy proxylist.Proxy, now time.Time) client.ProxyStatus {
	report := proxy.Report
	status := client.ProxyStatus{Name: report.Place.Name, Host: report.Place.Host, Addr: report.Place.Addr, Up: proxy.Up,
		Parents: append([]string{}, report.Parents...), Connections: report.Connections, Version: report.Version}
	if !proxy.Up {
		status.LastSeen = now.Add(-proxy.Silence).UTC().Round(time.Second)
	}
	return status
}

// missingProxies names those that had the most connections.
func missingProxies(proxies []proxylist.Proxy) []client.Warning {
	missing := slices.DeleteFunc(slices.Clone(proxies), func(p proxylist.Proxy) bool { return p.Up })
	slices.SortStableFunc(missing, func(a, b proxylist.Proxy) int { return cmp.Compare(b.Report.Connections, a.Report.Connections) })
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

func badProxyCertificates(proxies []proxylist.Proxy) []client.Warning {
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
