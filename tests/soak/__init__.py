"""A fleet under steady load and one fault after another, judged by the oracle: ./dev soak."""
