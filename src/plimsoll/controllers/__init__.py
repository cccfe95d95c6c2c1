"""`plimsoll operator`: reconcilers and admission webhooks."""
