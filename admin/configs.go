package admin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// The kinds of resource that have settings.
const (
	topicResource  = 2
	brokerResource = 4
)

// TopicSettings returns a topic's effective configuration, by name.
func (c *Client) TopicSettings(ctx context.Context, topic string) (map[string]string, error) {
	s, err := c.settings(ctx, c.kafka.Any(), topicResource, topic)
	if cluster.Code(err) == protocol.ErrTopicAuthorizationFailed {
		return nil, cluster.TopicError(topic, "DescribeConfigs", protocol.ErrTopicAuthorizationFailed)
	} else if err != nil {
		return nil, fmt.Errorf("reading the settings of topic %q: %w", topic, err)
	}
	return s, nil
}

// settings are the effective values of a topic or a broker, by name.
type settings map[string]string

func (c *Client) settings(ctx context.Context, to cluster.Target, kind int8, name string) (settings, error) {
	ctx, cancel := c.briefly(ctx)
	defer cancel()
	req := &protocol.DescribeConfigsRequest{Resources: []protocol.DescribeConfigsRequestDescribeConfigsResource{{ResourceType: kind, ResourceName: name}}}
	return retry(ctx, c, func() (settings, error) {
		resp, err := cluster.Call(ctx, to, req)
		if err != nil {
			return nil, err
		}
		result, err := sole(resp.Results)
		s := settings{}
		for _, entry := range result.Configs {
			s[entry.Name] = entry.Value
		}
		return s, cmp.Or(err, result.ErrorCode.Err())
	})
}

// number fails if the broker does not show the setting, as hosted clusters may not.
func (s settings) number(name string) (int64, error) {
	n, err := strconv.ParseInt(s[name], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the broker gives no number for %s", name)
	}
	return n, nil
}
