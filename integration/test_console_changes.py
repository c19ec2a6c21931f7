"""The console's list of changes, and an undo from there to its results."""

import threading

import pytest

from harness.browsers import ask, button, go_to, said, see, session_of
from harness.people import Operator
from harness.relay import delay
from harness.resources import queues
from harness.rules import EVERYTHING
from harness.sdk import client
from harness.undo import action_of


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


def test_one_resource_is_undone_from_the_list_and_its_card_shows_the_results(gateway, visit, direct, queue, name):
    sqs = client(gateway.env(), "sqs")
    edit = action_of(sqs.set_queue_attributes(QueueUrl=queue, Attributes={"VisibilityTimeout": "60"}))
    page = visit(gateway)
    go_to(page, "changes")
    see(page.locator(".altered .details")).to_have_text("Attributes.VisibilityTimeout: 30 → 60")
    see(page.get_by_role("link", name=edit)).to_have_attribute("href", f"#/actions/{edit}")
    sqs.create_queue(QueueName=f"{name}-new")

    button(page.locator(".created"), "Undo…").click()
    see(page.get_by_role("heading", level=1)).to_contain_text("asks for an undo: 1 to delete.")
    assert queues(direct, f"{name}-new") == 1
    button(page, "Approve").click()
    said(page, "Approved. The gateway")
    see(page.locator("#card")).to_contain_text(f"deleted sqs:queue {name}-new")
    assert queues(direct, f"{name}-new") == 0
    go_to(page, "changes")
    see(page.locator("#overview h2")).to_have_text("1 changed.")


def test_the_filters_say_what_is_undone_and_results_come_one_by_one(gateway, visit, direct, relay, name):
    for agent, suffix in [("agent", "a"), ("other", "b"), ("other", "c")]:
        client(gateway.env(agent), "sqs").create_queue(QueueName=f"{name}-{suffix}")
    page = visit(gateway)
    go_to(page, "changes")
    page.get_by_label("Plan id").fill("nonsense")
    page.keyboard.press("Enter")
    see(page.locator("#main")).to_contain_text("That is not a plan's id")
    page.get_by_label("Plan id").fill("")
    page.get_by_label("Agent", exact=True).fill("other")
    page.keyboard.press("Enter")
    see(page.locator("#overview h2")).to_have_text("2 created.")

    answered = threading.Event()
    relay.on("DeleteQueue", lambda exchange: exchange.forward())
    relay.on("DeleteQueue", delay(60, answered))
    button(page, "Undo all…").click()
    button(page, "Approve").click()
    see(page.locator("#card")).to_contain_text("1 of 2 steps done")
    answered.set()
    see(page.locator("#card")).to_contain_text("2 of 2 steps done")
    assert (queues(direct, name), queues(direct, f"{name}-a")) == (1, 1)


def test_a_viewer_gets_the_markdown_and_no_undo_and_an_agents_text_stays_text(gateway, visit, queue):
    markup = "<img src=x onerror=alert(1)>"
    client(gateway.env(), "sqs").tag_queue(QueueUrl=queue, Tags={"note": markup})
    page = visit(Operator(gateway, "vic", "view"))
    go_to(page, "changes")
    see(page.locator(".details")).to_have_text(f"+ tag note: {markup}")
    button(page, "Markdown").click()
    button(page, "Copy").wait_for()
    shown = page.locator("#markdown-text").text_content()
    assert shown.splitlines()[1:] == gateway.command("changes", "--markdown", "--since", "1h").stdout.splitlines()[1:]
    assert (page.locator("#main img").count(), page.get_by_role("button", name="Undo").count()) == (0, 0)
    assert ask(gateway, "POST", "/ui/changes/undo", {"hours": 1}, authorization=session_of(page)) == 403


def test_an_undo_that_can_do_nothing_says_why(gateway, visit, direct, queue):
    client(gateway.env(), "sqs").tag_queue(QueueUrl=queue, Tags={"team": "a"})
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "b"})
    page = visit(gateway)
    go_to(page, "changes")
    button(page, "Undo…").click()
    said(page, "tag team was left as a, and is now b")
    assert gateway.holds() == []
