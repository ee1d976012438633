package admin

import (
	"context"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/topology"
)

const tokensInPage = 500

// checkedTime is the time by which other tokens may be dropped, or zero while it could be wrong.
func (s tokenService) checkedTime() time.Time {
	if clock := s.proc.Clock(); clock.Checked {
		return clock.Earliest
	}
	return time.Time{}
}

// invite hands a token out only once it is recorded, so that none is ever in use and missing from the list.
func (s tokenService) invite(ctx context.Context, invitation client.Invitation) (string, error) {
	grants, err := model.Grants{Put: invitation.Put, Get: invitation.Get}.Tidy()
	switch {
	case err != nil:
		return "", err
	case invitation.Expires < 0:
		return "", model.Errorf(model.CodeInvalid, "a token cannot expire in the past")
	case len(invitation.Note) > model.MaxNoteBytes || !utf8.ValidString(invitation.Note):
		return "", model.Errorf(model.CodeInvalid, "a token's note is at most %d bytes of UTF-8", model.MaxNoteBytes)
	case invitation.Expires > 0 && !s.proc.Clock().Checked:
		return "", s.proc.ErrClockUnchecked()
	}
	now := s.proc.Clock().Now
	token := auth.Token{Role: auth.Role(invitation.Role), Addrs: membership.TokenAddrs(s.proc.Self, s.proc.View()), Put: grants.Put, Get: grants.Get, Issued: now}
	if invitation.Expires > 0 {
		token.Expires = now.Add(invitation.Expires)
	}
	if view := s.proc.View(); view.HasExpired(token.Expires) {
		return "", model.Errorf(model.CodeConflict, "the cluster's clocks have already shown a time after %s, so a token must last beyond that: "+
			"check the clocks, or give a longer --expires", view.ExpiredThrough.Format(time.RFC3339))
	}
	text, token, err := s.proc.Authority.Sign(token)
	if err != nil {
		return "", &model.Error{Code: model.CodeInvalid, Text: err.Error()}
	}
	_, err = s.Calls.Propose(ctx, topology.Command{RecordToken: &topology.TokenChange{Token: membership.TokenRecord(token, invitation.Note), Now: s.checkedTime()}})
	return text, err
}

func (s tokenService) list(ctx context.Context, after wire.Named) ([]model.TokenRecord, error) {
	return rpc.Ask[[]model.TokenRecord](ctx, s.Calls.PrimaryOf(model.TopologyPartition), methodTokens, after)
}

func (s tokenService) listHere(ctx context.Context, after wire.Named) ([]model.TokenRecord, error) {
	latest, err := s.Loops.LatestTopology(ctx)
	if err != nil {
		return nil, err
	}
	return latest.TokensAfter(after.Name, tokensInPage, s.proc.Clock().Now), nil
}

// revoke refuses the caller's own token, so whoever revokes is left with an admin's token that works.
func (s tokenService) revoke(ctx context.Context, origin rpc.Origin, revocation model.Revocation) (struct{}, error) {
	change := topology.TokenChange{Token: model.TokenRecord{ID: revocation.ID}, Now: s.checkedTime()}
	if revocation.ID == "" {
		// At the zero time no token has expired, and revoking one that has does no harm.
		token, err := s.proc.Trust().Verify(revocation.Text, time.Time{})
		if err != nil {
			return struct{}{}, model.Errorf(model.CodeInvalid, "that is neither an ID from \"ramify token ls\" nor a token to revoke: %v", err)
		}
		change.Token = membership.TokenRecord(token, "")
		change.Exists = true
	} else if !auth.IsTokenID(revocation.ID) {
		return struct{}{}, model.Errorf(model.CodeInvalid, "that is not the ID of a token: see \"ramify token ls\"")
	}
	if change.Token.ID == origin.ID {
		return struct{}{}, model.Errorf(model.CodeConflict,
			"token %s is the one that this request was made with: make another with \"ramify invite admin\", and use that to revoke it", origin.ID)
	}
	_, err := s.Calls.Propose(ctx, topology.Command{RevokeToken: &change})
	return struct{}{}, err
}

// consoleTicket needs no other member, so the console can be opened to see why the cluster is down.
func (s tokenService) consoleTicket(_ context.Context, origin rpc.Origin, _ struct{}) (client.ConsoleTicket, error) {
	if _, err := s.proc.Authenticate(origin.Token); err != nil {
		return client.ConsoleTicket{}, err
	}
	return s.ConsoleTicket(origin.Token, origin.Expires)
}
