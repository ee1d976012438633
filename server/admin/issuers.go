package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/topology"
)

// The most that an issuer may be given.
const (
	maxIssuerKeys        = 2
	maxUserSubscriptions = 100_000
	maxUserPutRate       = 1_000_000
)

func (s issuerService) list(ctx context.Context) ([]client.Issuer, error) {
	found, err := s.Calls.LookUp(ctx, calls.Query{Issuers: true})
	if err != nil {
		return nil, err
	}
	issuers := []client.Issuer{}
	for _, issuer := range found.View.Issuers {
		issuers = append(issuers, describeIssuer(issuer))
	}
	return issuers, nil
}

// add fills in the defaults here, so that a later version's change nothing for an issuer that exists.
func (s issuerService) add(ctx context.Context, origin rpc.Origin, issuer model.Issuer) (client.Issuer, error) {
	issuer.MaxSubscriptions = cmp.Or(issuer.MaxSubscriptions, model.DefaultUserLimits.MaxSubscriptions)
	issuer.MaxPutRate = cmp.Or(issuer.MaxPutRate, model.DefaultUserLimits.MaxPutRate)
	issuer.MaxMessageSize = cmp.Or(issuer.MaxMessageSize, model.DefaultUserLimits.MaxMessageSize)
	grants, badGrant := model.Grants{Put: issuer.Put, Get: issuer.Get}.Tidy()
	issuer.Put, issuer.Get = grants.Put, grants.Get
	if err := cmp.Or(model.CheckName("issuer", issuer.Name), checkIssuerKeys(issuer.Keys), badGrant, checkUserLimits(issuer.UserLimits)); err != nil {
		return client.Issuer{}, err
	}
	if err := s.checkLevel(ctx); err != nil {
		return client.Issuer{}, err
	}
	_, err := s.Calls.Propose(ctx, topology.Command{PutIssuer: &issuer, Change: origin.Change})
	return describeIssuer(issuer), err
}

func (s issuerService) remove(ctx context.Context, origin rpc.Origin, named wire.Named) (struct{}, error) {
	if err := s.checkLevel(ctx); err != nil {
		return struct{}{}, err
	}
	return s.proposeNamed(ctx, "issuer", named.Name, topology.Command{RemoveIssuer: named.Name, Change: origin.Change})
}

func (s issuerService) checkLevel(ctx context.Context) error {
	found, err := s.Calls.LookUp(ctx, calls.Query{})
	if err != nil {
		return err
	}
	if found.View.Version == 0 {
		return model.Errorf(model.CodeUnavailable, "the cluster is starting")
	}
	if refusal := topology.CheckIssuers(found.View); refusal != nil {
		return refusal
	}
	return nil
}

func checkIssuerKeys(keys [][]byte) error {
	if len(keys) == 0 || len(keys) > maxIssuerKeys {
		return model.Errorf(model.CodeInvalid, "an issuer has one key, or two while one replaces the other, and %d were given", len(keys))
	}
	for _, der := range keys {
		if _, err := auth.ParseIssuerKey(der); err != nil {
			return model.Errorf(model.CodeInvalid, "%v", err)
		}
	}
	return nil
}

func checkUserLimits(limits model.UserLimits) error {
	check := func(flag string, value, most int) error {
		if value < 1 || value > most {
			return model.Errorf(model.CodeInvalid, "--%s is from 1 to %d, not %d", flag, most, value)
		}
		return nil
	}
	return cmp.Or(
		check("max-subscriptions", limits.MaxSubscriptions, maxUserSubscriptions),
		check("max-put-rate", limits.MaxPutRate, maxUserPutRate),
		check("max-message-size", limits.MaxMessageSize, wire.MaxBodyBytes))
}

func describeIssuer(issuer model.Issuer) client.Issuer {
	described := client.Issuer{Name: issuer.Name, Put: append([]string{}, issuer.Put...), Get: append([]string{}, issuer.Get...), Coherent: issuer.Coherent,
		MaxSubscriptions: issuer.MaxSubscriptions, MaxPutRate: issuer.MaxPutRate, MaxMessageSize: issuer.MaxMessageSize}
	for _, der := range issuer.Keys {
		key, _ := auth.ParseIssuerKey(der) // It was checked when it was added.
		described.Keys = append(described.Keys, client.IssuerKey{Type: key.Type, SHA256: fmt.Sprintf("%x", sha256.Sum256(der))})
	}
	return described
}
