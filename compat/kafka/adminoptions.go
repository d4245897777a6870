package kafka

import "time"

type adminOptions struct {
	request, operation time.Duration
	validateOnly       bool
}

// AdminOption adjusts one call of an AdminClient.
type AdminOption interface{ apply(*adminOptions) }

// CreateTopicsAdminOption is an option of CreateTopics.
type CreateTopicsAdminOption interface{ AdminOption }

// DeleteTopicsAdminOption is an option of DeleteTopics. Validation is not one.
type DeleteTopicsAdminOption interface {
	AdminOption
	boundsTime()
}

func gather[O AdminOption](options []O) (o adminOptions) {
	for _, option := range options {
		if AdminOption(option) != nil {
			option.apply(&o)
		}
	}
	return o
}

// AdminOptionRequestTimeout is made by SetAdminRequestTimeout.
type AdminOptionRequestTimeout struct{ timeout time.Duration }

// SetAdminRequestTimeout bounds the whole call. The default is socket.timeout.ms, or else a minute.
func SetAdminRequestTimeout(t time.Duration) AdminOptionRequestTimeout {
	return AdminOptionRequestTimeout{t}
}

func (ao AdminOptionRequestTimeout) apply(o *adminOptions) { o.request = ao.timeout }
func (AdminOptionRequestTimeout) boundsTime()              {}

// AdminOptionOperationTimeout is made by SetAdminOperationTimeout.
type AdminOptionOperationTimeout struct{ timeout time.Duration }

// SetAdminOperationTimeout raises that default to t. Calls always wait for the change to take effect.
func SetAdminOperationTimeout(t time.Duration) AdminOptionOperationTimeout {
	return AdminOptionOperationTimeout{t}
}

func (ao AdminOptionOperationTimeout) apply(o *adminOptions) { o.operation = ao.timeout }
func (AdminOptionOperationTimeout) boundsTime()              {}

// AdminOptionValidateOnly is made by SetAdminValidateOnly.
type AdminOptionValidateOnly struct{ on bool }

// SetAdminValidateOnly has the broker check a request and create nothing.
func SetAdminValidateOnly(validateOnly bool) AdminOptionValidateOnly {
	return AdminOptionValidateOnly{validateOnly}
}

func (ao AdminOptionValidateOnly) apply(o *adminOptions) { o.validateOnly = ao.on }
