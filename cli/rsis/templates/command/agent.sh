# Start your agent here. It is in a copy of the repository, reads the task on standard input, and edits files.
# Its model is $RSIS_MODEL_ID, at $OPENAI_BASE_URL with $OPENAI_API_KEY, or at their ANTHROPIC_ twins.
echo "agent.sh does not start an agent yet" >&2
exit 1
