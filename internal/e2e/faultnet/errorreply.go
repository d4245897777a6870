package faultnet

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// How many lists deep an error code goes.
const whole, innermost = 0, 3

var (
	// echoed are the fields by which a reply says what it is about.
	echoed = []string{"Topic", "TopicID", "Partition", "Group", "MemberID", "InstanceID", "ResourceType", "ResourceName"}
	// unknown are the fields that hold -1 beside an error.
	unknown = []string{"BaseOffset", "Offset", "HighWatermark", "NodeID", "ProducerID", "ProducerEpoch"}
	// askedAs gives the request's name for a list in the reply, where the two differ.
	askedAs = map[string]string{"Coordinators": "CoordinatorKeys", "TransactionStates": "TransactionalIDs"}
)

// ErrorReply builds the reply that refuses all of req with err. The code goes where a
// broker puts it: on each partition, or on the whole request.
func ErrorReply(req kmsg.Request, err *kerr.Error) kmsg.Response {
	return reply(req, err.Code, errorDepth(req, err))
}

// EmptyReply builds a reply with an entry for each one in req, no error and no data.
func EmptyReply(req kmsg.Request) kmsg.Response { return reply(req, 0, innermost) }

func reply(req kmsg.Request, code int16, depth int) kmsg.Response {
	resp := req.ResponseKind()
	mirror(reflect.ValueOf(resp).Elem(), reflect.ValueOf(req).Elem(), code, depth)
	return resp
}

func errorDepth(req kmsg.Request, err *kerr.Error) int {
	switch version := req.GetVersion(); kmsg.Key(req.Key()) {
	case kmsg.Fetch:
		if slices.Contains([]*kerr.Error{kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch, kerr.FetchSessionTopicIDError}, err) {
			return whole
		}
	case kmsg.Metadata:
		if err == kerr.RebootstrapRequired {
			return whole
		}
	case kmsg.LeaveGroup:
		if version < 3 || err != kerr.UnknownMemberID && err != kerr.FencedInstanceID {
			return whole
		}
	case kmsg.OffsetFetch:
		if slices.Contains([]*kerr.Error{kerr.UnstableOffsetCommit, kerr.TopicAuthorizationFailed, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID}, err) {
			return innermost
		}
		if version < 8 {
			return whole
		}
		return 1
	default:
	}
	return innermost
}

// mirror gives resp an entry for each entry of req, which is a struct or a bare name or number.
func mirror(resp, req reflect.Value, code int16, depth int) {
	resp.Addr().Interface().(interface{ Default() }).Default()
	for _, name := range unknown {
		if f := resp.FieldByName(name); f.IsValid() {
			f.SetInt(-1)
		}
	}
	echo(resp, req)
	if depth > 0 && req.Kind() == reflect.Struct && mirrorLists(resp, req, code, depth-1) {
		return
	}
	if f := resp.FieldByName("ErrorCode"); f.IsValid() {
		f.SetInt(int64(code))
	}
}

func echo(resp, req reflect.Value) {
	if req.Kind() != reflect.Struct {
		for _, f := range resp.Fields() {
			if f.Type() == req.Type() {
				f.Set(req)
				return
			}
		}
		return
	}
	for _, name := range echoed {
		if to, from := resp.FieldByName(name), req.FieldByName(name); to.IsValid() && from.IsValid() && to.Type() == from.Type() {
			to.Set(from)
		}
	}
}

// mirrorLists reports whether it found entries to carry the code.
func mirrorLists(resp, req reflect.Value, code int16, depth int) (found bool) {
	for field, list := range resp.Fields() {
		if list.Kind() != reflect.Slice || !carriesError(field.Type.Elem()) {
			continue
		}
		name, renamed := askedAs[field.Name]
		if !renamed {
			name = field.Name
		}
		asked := req.FieldByName(name)
		if !asked.IsValid() || asked.Len() == 0 {
			continue
		}
		list.Set(reflect.MakeSlice(field.Type, asked.Len(), asked.Len()))
		for i := range asked.Len() {
			mirror(list.Index(i), asked.Index(i), code, depth)
		}
		found = true
	}
	return found
}

func carriesError(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if field.Name == "ErrorCode" || field.Type.Kind() == reflect.Slice && carriesError(field.Type.Elem()) {
			return true
		}
	}
	return false
}
