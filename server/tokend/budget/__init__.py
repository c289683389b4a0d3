"""Token budgets: count a whole chat request, and make chats and texts fit."""
