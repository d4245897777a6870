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
