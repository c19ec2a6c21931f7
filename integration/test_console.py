"""The web console, in Chromium and Firefox. Effects are counted at the upstream."""

import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.browsers import ask, button, said, see, session_of
from harness.gateway import BINARY
from harness.people import TWO_PEOPLE, Operator
from harness.plans import change, held, terraform
from harness.relay import drop_after
from harness.resources import messages, objects
from harness.sdk import client, expect
from harness.terminal import Terminal


def test_a_link_works_once_and_a_session_dies_with_its_token(gateway, visit):
    ann = Operator(gateway, "ann", "view")
    page, link = visit(ann), ann.command("console").stdout.strip()
    assert [ask(gateway, "POST", "/ui/sign-in", {"code": link.rpartition("/")[2]}) for _ in range(2)] == [200, 403]
    assert "sign-in" not in page.url + gateway.daemon.output.read_text()
    gateway.command("operators", "remove", "ann")
    see(page.get_by_role("heading", name="Sign in")).to_be_visible()

    page = visit(gateway)
    session = session_of(page)
    assert ask(gateway, "GET", "/ui/queue", authorization=session) == 200
    assert ask(gateway, "GET", "/api/operators", authorization=session) == 401
    button(page, "Sign out").click()
    see(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert ask(gateway, "GET", "/ui/queue", authorization=session) == 401


def test_serve_prints_a_link_to_a_terminal(gateway, browser):
    gateway.close()
    listeners = ["--listen", "127.0.0.1:0", "--console", "127.0.0.1:0"]
    terminal = Terminal([BINARY, "serve", *listeners, *gateway.flags], {**gateway.operator_env, **gateway.credentials})
    try:
        terminal.wait_for("#/sign-in/")
        with closing(browser.new_page()) as page:
            page.goto(terminal.screen.split()[-1])
            see(page.get_by_text("Nothing is waiting")).to_be_visible()
    finally:
        terminal.type("\x03")
    assert terminal.finish() == 0


def test_other_sites_ports_and_names_get_nothing(gateway, visit):
    page, heard = visit(gateway), []
    session = session_of(page)

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["cookie"])
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{gateway.console}"></iframe>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        origin, other = f"http://127.0.0.1:{server.server_port}", page.context.new_page()
        other.goto(origin)
        server.shutdown()
    assert set(heard) == {None}
    assert other.evaluate("localStorage.length") == 0
    assert not other.frames[1].url.startswith(gateway.console)

    assert ask(gateway, "POST", "/ui/stop", {"agent": None}) == 401
    for foreign in ({"origin": origin}, {"origin": "null"}, {"host": "rebound.example"}):
        assert ask(gateway, "POST", "/ui/stop", {"agent": None}, authorization=session, **foreign) == 403
    assert ask(gateway, "GET", "/", host="rebound.example") == 403
    assert ask(gateway, "GET", "/", host="LOCALHOST:1") == ask(gateway, "GET", "/healthz", host="any.example") == 200
    expect("OK", client(gateway.env(), "sqs").list_queues)


def test_a_group_is_approved_together_and_deletes_stay_apart(gateway, visit, direct, relay, bucket):
    page, s3 = visit(gateway), client(gateway.env(), "s3")
    keys = [f"site/{number}" for number in range(7)]
    for key in keys:
        expect("CountersignHeld", s3.put_object, Bucket=bucket, Key=key, Body=b"x")
    expect("CountersignHeld", s3.delete_object, Bucket=bucket, Key="old")
    see(page.locator(".group h2")).to_have_text(["s3:DeleteObject", "s3:PutObject"])
    page.get_by_role("link", name="Show all 7").click()
    see(page.locator("[data-row]")).to_have_count(7)
    page.locator("[data-all]").check()
    expect("CountersignHeld", s3.put_object, Bucket=bucket, Key="late", Body=b"x")
    see(page.locator("[data-row]")).to_have_count(8)
    button(page, "Approve").click()
    said(page, "Approved 7 calls")

    expect("CountersignHeld", s3.put_object, Bucket=bucket, Key="late", Body=b"x")
    expect("CountersignHeld", s3.delete_object, Bucket=bucket, Key="old")
    for key in keys:
        expect("OK", s3.put_object, Bucket=bucket, Key=key, Body=b"x")
    assert sorted(objects(direct, bucket)) == keys
    assert len(relay.changes()) == 7


def test_the_keyboard_is_enough_and_enter_in_a_reason_rejects(gateway, visit, direct, queue):
    send = client(gateway.env(), "sqs").send_message
    for body in ("yes", "no"):
        expect("CountersignHeld", send, QueueUrl=queue, MessageBody=body)
    page = visit(gateway)
    page.keyboard.type("jjxrnot this one\n")
    said(page, "Rejected 1 call")
    see(page.locator("[data-row]")).to_have_count(1)
    page.keyboard.press("Escape")
    page.keyboard.type("j\n")
    see(page.get_by_role("heading", name="Timeline")).to_be_visible()
    page.keyboard.type("a\n")
    said(page, "Approved 1 call")
    assert "not this one" in expect("CountersignDenied", send, QueueUrl=queue, MessageBody="no").message
    expect("OK", send, QueueUrl=queue, MessageBody="yes")
    assert messages(direct, queue) == 1
    see(page.get_by_text("This card is closed")).to_be_visible()
    see(page.locator(".timeline b")).to_have_text(["held", "approved", "sent", "succeeded"])


def test_a_card_that_changes_is_not_approved_unseen(gateway, visit, direct, relay, queue, name):
    delete = client(gateway.env(), "sqs").delete_queue

    def retag(**tags):
        direct("sqs").tag_queue(QueueUrl=queue, Tags=tags)
        expect("CountersignHeld", delete, QueueUrl=queue)

    retag(team="web")
    page = visit(gateway)
    box = page.locator("[name=cards]")
    box.check()
    stale, session = box.get_attribute("value"), session_of(page)
    retag(env="prod")
    see(box).not_to_be_checked()
    assert ask(gateway, "POST", "/ui/approve", {"cards": [stale], "confirm": name}, authorization=session) == 409
    box.check()
    see(button(page, "Approve")).to_be_disabled()

    page.locator(".summary").click()
    see(page.get_by_role("heading", name="Timeline")).to_be_visible()
    retag(team="billing")
    see(page.get_by_text("This card changed")).to_be_visible()
    see(page.locator(".decide")).to_have_attribute("inert", "")
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert relay.changes() == []

    button(page, "I have read it again").click()
    page.keyboard.type(f"a{name}\n")
    said(page, "Approved 1 call")
    expect("OK", delete, QueueUrl=queue)
    assert relay.changes() == ["DeleteQueue"]


def test_an_agents_text_is_shown_whole_and_secrets_only_on_request(gateway, visit, name):
    text = '"><img src=x onerror=alert(1)>\u202e\x1b[2J' + "w" * 1500
    create = client(gateway.env(), "secretsmanager").create_secret
    action = expect("CountersignHeld", create, Name=name, Description=text, SecretString="<b>hunter2").action
    page = visit(gateway, viewport={"width": 375, "height": 700}, color_scheme="dark")
    page.locator(".summary").click()
    see(page.locator("#card")).to_contain_text(r'"><img src=x onerror=alert(1)>\u{202e}\u{1b}[2J' + "w" * 1500)
    assert "hunter2" not in page.content()
    button(page, "Reveal secrets").click()
    see(page.locator("#card")).to_contain_text("<b>hunter2")
    assert page.locator("main img").count() == 0
    assert [line["about"] for line in gateway.log() if line.get("event") == "revealed"] == [action]

    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    for tab in page.locator(".top nav a").all():
        tab.click()
        see(tab).to_have_attribute("aria-current", "page")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, page.url


def test_a_card_sets_current_against_requested(gateway, visit, direct, bucket, queue, name):
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "web"})
    expect("CountersignHeld", client(gateway.env(), "sqs").tag_queue, QueueUrl=queue, Tags={"team": "data"})
    difference = f"{name}: changes tag team from web to data"
    assert difference in gateway.command("show", gateway.hold()["id"]).stdout
    expect("CountersignHeld", client(gateway.env(), "s3").put_object, Bucket=bucket, Key="new", Body=b"x")
    page = visit(gateway)
    see(page.get_by_text(difference)).to_be_visible()
    see(page.get_by_text(f"{bucket}/new (does not exist)")).to_be_visible()


def test_a_plan_is_read_and_approved_on_one_card_with_its_labels_as_text(gateway, visit, name):
    label = "aws_sqs_queue.<img src=x>"
    plan = terraform(
        change(label, "create", after={"name": f"{name}-new"}), change("aws_made_up.a", "create", after={})
    )
    card = held(gateway, plan, "--why", "A queue for the jobs")
    page = visit(gateway)
    page.locator(".summary").click()
    for text in (label, "NOT COVERED", f"{name}-new", "A queue for the jobs"):
        see(page.locator("#card")).to_contain_text(text)
    assert page.locator("main img").count() == 0
    button(page, "Approve").click()
    gateway.await_state(card["id"], "AUTHORIZED")
    expect("OK", client(gateway.env(), "sqs").create_queue, QueueName=f"{name}-new")


def test_a_grant_is_given_from_a_card_and_revoked_and_an_agent_stopped(gateway, visit, direct, bucket):
    put = client(gateway.env(), "s3").put_object
    expect("CountersignHeld", put, Bucket=bucket, Key="site/a", Body=b"x")
    page = visit(gateway)
    page.locator(".summary").click()
    offer = page.locator(".offers details").first
    offer.locator("summary").click()
    permit = offer.locator(".permit code").all_text_contents()
    # In Firefox, Playwright's `fill` appends to a number.
    offer.get_by_label("Calls").press("Control+a")
    page.keyboard.type("5")
    button(offer, "Grant").click()
    said(page, "Granted")
    expect("OK", put, Bucket=bucket, Key="site/b", Body=b"x")
    (granted,) = [line["granted"] for line in gateway.log() if "granted" in line]
    assert granted["permit"].splitlines() == permit

    page.get_by_role("link", name="Agents").click()
    see(page.get_by_text("Calls left: 4")).to_be_visible()
    button(page, "Revoke").click()
    said(page, "Revoked")
    expect("CountersignHeld", put, Bucket=bucket, Key="site/c", Body=b"x")
    button(page, "Stop").click()
    said(page, "Stopped")
    expect("CountersignStopped", put, Bucket=bucket, Key="site/d", Body=b"x")
    button(page, "Resume").click()
    said(page, "Resumed")
    expect("CountersignHeld", put, Bucket=bucket, Key="site/d", Body=b"x")
    assert list(objects(direct, bucket)) == ["site/b"]


def test_a_viewer_cannot_decide_and_two_people_can_break_the_glass(serve, visit, relay, name):
    gateway = serve(TWO_PEOPLE.replace('"2"', '"3"'))
    create = client(gateway.env(), "sqs").create_queue
    expect("CountersignHeld", create, QueueName=name)
    page, card = visit(Operator(gateway, "vic", "view")), "{id}:{digest}".format(**gateway.hold())
    session = session_of(page)
    assert page.locator("main button, main input").count() == 0
    assert ask(gateway, "POST", "/ui/approve", {"cards": [card]}, authorization=session) == 403

    for person, role in (("eve", "emergency"), ("ann", "approve")):
        expect("CountersignHeld", create, QueueName=name)
        page = visit(Operator(gateway, person, role))
        page.locator(".summary").click()
        page.get_by_text("Break the glass").click()
        page.get_by_label("Why this is an emergency").fill("nobody answers")
        button(page, "Release in an emergency").click()
        said(page, "Approved 1 call")
    expect("OK", create, QueueName=name)
    assert relay.changes() == ["CreateQueue"]


def test_an_unknown_is_resolved_and_the_log_chart_and_report_follow(gateway, visit, direct, relay, queue):
    page, sqs = visit(gateway), client(gateway.env(), "sqs")
    message = {"QueueUrl": queue, "MessageBody": "hello", "MessageGroupId": '"Needle"'}
    page.get_by_role("link", name="Log").click()
    expect("OK", sqs.list_queues)
    see(page.locator("#rows li").first).to_contain_text("sqs:ListQueues")
    expect("CountersignHeld", sqs.send_message, **message)
    gateway.approve()
    relay.on("SendMessage", drop_after)
    expect("CountersignUnknown", sqs.send_message, **message)
    see(page.locator("#rows li").first).to_contain_text("unknown")
    page.keyboard.type('/"needle" sendmessage')
    see(page.locator("#rows li")).to_have_text([re.compile("sqs:SendMessage")])
    page.get_by_label("State").select_option("REJECTED")
    see(page.get_by_text("Nothing matches")).to_be_visible()

    page.get_by_role("link", name="Unknowns 1").click()
    button(page, "It succeeded").click()
    see(page.get_by_text("Every outcome is known")).to_be_visible()
    expect("CountersignAlreadyDone", sqs.send_message, **message)
    assert messages(direct, queue) == 1

    page.get_by_role("link", name="Activity").click()
    see(page.locator("figcaption b")).to_have_text(["1", "1", "1", "1"])
    expect("OK", sqs.list_queues)
    see(page.locator("figcaption b")).to_have_text(["2", "1", "1", "1"])
    page.get_by_role("link", name="Report").click()
    see(page.get_by_role("row", name="ask-first")).to_contain_text("100%")
