package admin

import (
	"context"
	"fmt"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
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
