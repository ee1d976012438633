package admin

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/topology"
)

const (
	// maxTokenAddrs keeps a token short. Its holder learns of the other nodes from whichever answers.
	maxTokenAddrs = 5
	tokensInPage  = 500
)

var (
	errRevoked = model.Errorf(model.CodeUnauthorized, "the token has been revoked: make another with `ramify invite`")
	errExpired = model.Errorf(model.CodeUnauthorized, "the token expired: make another with `ramify invite`")
)

// CheckToken returns the token if the cluster signed it, and it is neither expired nor revoked.
func (d *Desk) CheckToken(text string) (auth.Token, error) {
	clock := d.Host.Clock()
	token, err := d.Trust.Verify(text, clock.Now)
	if errors.Is(err, auth.ErrTokenExpired) && !clock.Checked {
		return token, d.errClockUnchecked()
	}
	if err != nil {
		return token, &model.Error{Code: model.CodeUnauthorized, Text: err.Error()}
	}
	return token, HolderOf(token, text).EndedIn(d.Host.View())
}

func (d *Desk) errClockUnchecked() error {
	return model.Errorf(model.CodeUnavailable, "%s has just started, and has yet to compare its clock with another's", d.Self.Name)
}

// checkedTime is the time by which other tokens may be dropped, or zero while it could be wrong.
func (d *Desk) checkedTime() time.Time {
	if clock := d.Host.Clock(); clock.Checked {
		return clock.Earliest
	}
	return time.Time{}
}

// TokenAddrs is the addresses for a token that a node makes: its own first.
func TokenAddrs(self model.Node, view *model.View) []string {
	addrs := []string{self.Addr}
	for _, node := range view.Nodes {
		if node.ID != self.ID && len(addrs) < maxTokenAddrs {
			addrs = append(addrs, node.Addr)
		}
	}
	return addrs
}

// RecordOf is what the topology keeps of a token.
func RecordOf(token auth.Token, note string) model.TokenRecord {
	return model.TokenRecord{ID: token.ID, Role: string(token.Role), Grants: model.Grants{Put: token.Put, Get: token.Get},
		Issued: token.Issued, Expires: token.Expires, Note: note}
}

// invite hands a token out only once it is recorded, so that none is ever in use and missing from the list.
func (d *Desk) invite(ctx context.Context, invitation client.Invitation) (string, error) {
	grants, err := model.Grants{Put: invitation.Put, Get: invitation.Get}.Tidy()
	switch {
	case err != nil:
		return "", err
	case invitation.Expires < 0:
		return "", model.Errorf(model.CodeInvalid, "a token cannot expire in the past")
	case len(invitation.Note) > model.MaxNoteBytes || !utf8.ValidString(invitation.Note):
		return "", model.Errorf(model.CodeInvalid, "a token's note is at most %d bytes of UTF-8", model.MaxNoteBytes)
	case invitation.Expires > 0 && !d.Host.Clock().Checked:
		return "", d.errClockUnchecked()
	}
	now := d.Host.Clock().Now
	token := auth.Token{Role: auth.Role(invitation.Role), Addrs: TokenAddrs(d.Self, d.Host.View()), Put: grants.Put, Get: grants.Get, Issued: now}
	if invitation.Expires > 0 {
		token.Expires = now.Add(invitation.Expires)
	}
	if view := d.Host.View(); view.HasExpired(token.Expires) {
		return "", model.Errorf(model.CodeConflict, "the cluster's clocks have already shown a time after %s, so a token must last beyond that: "+
			"check the clocks, or give a longer --expires", view.ExpiredThrough.Format(time.RFC3339))
	}
	text, token, err := d.Authority.Sign(token)
	if err != nil {
		return "", &model.Error{Code: model.CodeInvalid, Text: err.Error()}
	}
	_, err = d.Propose(ctx, topology.Command{RecordToken: &topology.TokenChange{Token: RecordOf(token, invitation.Note), Now: d.checkedTime()}})
	return text, err
}

func (d *Desk) tokens(ctx context.Context, after wire.Named) ([]model.TokenRecord, error) {
	return Ask[[]model.TokenRecord](ctx, d.primaryOf(model.TopologyPartition), methodTokens, after)
}

func (d *Desk) tokensHere(ctx context.Context, after wire.Named) ([]model.TokenRecord, error) {
	latest, err := d.latestTopology(ctx)
	if err != nil {
		return nil, err
	}
	return latest.TokensAfter(after.Name, tokensInPage, d.Host.Clock().Now), nil
}

// revoke refuses the caller's own token, so whoever revokes is left with an admin's token that works.
func (d *Desk) revoke(ctx context.Context, caller Caller, revocation model.Revocation) (struct{}, error) {
	change := topology.TokenChange{Token: model.TokenRecord{ID: revocation.ID}, Now: d.checkedTime()}
	if revocation.ID == "" {
		// At the zero time no token has expired, and revoking one that has does no harm.
		token, err := d.Trust.Verify(revocation.Text, time.Time{})
		if err != nil {
			return struct{}{}, model.Errorf(model.CodeInvalid, "that is neither an ID from \"ramify token ls\" nor a token to revoke: %v", err)
		}
		change.Token, change.Exists = RecordOf(token, ""), true
	} else if !auth.IsTokenID(revocation.ID) {
		return struct{}{}, model.Errorf(model.CodeInvalid, "that is not the ID of a token: see \"ramify token ls\"")
	}
	if change.Token.ID == caller.ID {
		return struct{}{}, model.Errorf(model.CodeConflict,
			"token %s is the one that this request was made with: make another with \"ramify invite admin\", and use that to revoke it", caller.ID)
	}
	_, err := d.Propose(ctx, topology.Command{RevokeToken: &change})
	return struct{}{}, err
}
