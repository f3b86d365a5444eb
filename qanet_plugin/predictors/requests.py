"""`qanet_reader`'s check of a request, with the plugin's errors."""

from qanet_plugin.errors import plugin_errors
from qanet_reader.text import requests

parse_request = plugin_errors()(requests.parse_request)
