"""The app that strangers may reach: webhooks and public chat."""
