"""Which of the planned endpoints are tried in each interval."""

from llm_health.model.probing import Endpoint, EndpointClass, Round
from llm_health.schedule.choices import choose_endpoints
from llm_health.state.route_record import RouteRecord
from tests.detectors.world import GENERATED, HUNG


def run(endpoints, *failing):
    """One round for each string of failing endpoints. Each is a letter, and an internal one is a capital."""
    endpoints = tuple(
        Endpoint(kind, url, "", internal=url.isupper()) for kind, urls in endpoints.items() for url in urls
    )
    route, rounds = RouteRecord(), []
    for at, broken in enumerate(failing, start=1):
        chosen = choose_endpoints(endpoints, route)
        attempts = ((HUNG if each.url in broken else GENERATED)._replace(endpoint=each) for each in chosen)
        route.note_endpoints(Round(at, tuple(attempts)))
        rounds.append("".join(each.url for each in chosen))
    return rounds


def test_one_way_of_each_class_in_turn():
    assert run({EndpointClass.PATH: "ab", EndpointClass.ADAPTER: "xyz"}, *[""] * 4) == [
        "ax",
        "by",
        "az",
        "bx",
    ]


def test_a_failing_address_is_kept_beside_the_least_alike_until_it_works():
    assert run({EndpointClass.PATH: "abC"}, "a", "a", "a", "", "") == ["a", "aC", "aC", "aC", "b"]


def test_the_search_goes_on_until_an_address_works():
    assert run({EndpointClass.PATH: "abc"}, *["ab"] * 4) == ["a", "ab", "ac", "ac"]


def test_the_other_adapters_still_take_turns_beside_a_failing_one():
    assert run({EndpointClass.ADAPTER: "xyz"}, *["y"] * 5) == ["x", "y", "yz", "yx", "yz"]
