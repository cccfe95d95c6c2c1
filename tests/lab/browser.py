"""Debian's Chromium, with no network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.lab import debian


@contextmanager
def chromium():
    debian.install({"chromium": "chromium"})
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=debian.tool("chromium"), args=flags)
