"""Follows every link and submits every form in a browser."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import stores
from tests.support.running import Serve


def kind_of(address):
    """Pages of one kind have the same links and forms, so one of each is looked through."""
    parts = urlsplit(address)
    keys = parse_qs(parts.query).keys() & {"cursor", "was", "a"}
    return re.sub(r"(?<=/exchanges/).*", "", parts.path), keys, bool(parts.query)


def submit(page, form):
    """The status that each of a form's buttons leads to."""

    def is_the_answer(reply):
        return not re.search("/static/|/api/", reply.url) and reply.status // 100 != 3

    for button in page.locator("main form").nth(form).locator("button").all():
        with page.expect_response(is_the_answer) as got:
            button.click()
        yield got.value.status


@pytest.mark.parametrize("token", [None, "sesame"])
def test_no_link_and_no_form_leads_to_an_error(page, upstream, sqlite_db, tmp_path, token):
    stores.fill(sqlite_db)
    config = f'admin_token = "{token}"' if token else ""
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        page.goto(serve.admin + "/login")
        if token:
            page.get_by_label("Admin token").fill(token)
            page.get_by_role("button", name="Log in").click()
        page.wait_for_url(serve.admin + "/")
        waiting, followed, kinds = [page.url, serve.admin + "/compare?a=big&b=small"], set(), []
        while waiting:
            if kind_of(address := waiting.pop(0)) in kinds or "/api/" in address:
                continue
            kinds.append(kind_of(address))
            page.goto(address)
            page.wait_for_selector("[data-pending]", state="detached")
            found = page.eval_on_selector_all(
                "a", "all => all.map(one => new URL(one.getAttribute('href'), location).href.split('#')[0])"
            )
            for link in sorted(set(found) - followed):
                assert page.request.get(link).status == 200, (address, link)
                followed.add(link)
                waiting.append(link)
            for form in range(min(page.locator("main form").count(), 2)):  # the rows of a list are alike
                assert set(submit(page, form)) == {200}, (address, form)
                page.goto(address)
        page.goto("about:blank")
    assert {path for path, more, _ in kinds if "cursor" in more} == {"/exchanges", "/episodes", "/review"}
    assert len(followed) > 200
